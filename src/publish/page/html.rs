//! A page as one HTML file, which loads nothing and runs nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::chart::{colour, to_svg};
use super::{Page, Part};
use crate::publish::chart::Chart;

/// Our messages put names between backticks.
fn sentence(text: &str) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (number, piece) in text.split('`').enumerate() {
                @if number % 2 == 1 { code { (piece) } } @else { (piece) }
            }
        } @else { (text) }
    }
}

fn figure(chart: &Chart, caption: &str) -> Markup {
    let named =
        chart.series.iter().filter(|it| !it.name.is_empty() && chart.drawn(it).next().is_some());
    html! {
        figure {
            div role="img" aria-label=(caption) { (PreEscaped(to_svg(chart))) }
            div.legend {
                @for series in named {
                    @let plotters::style::RGBColor(red, green, blue) = colour(series);
                    span {
                        i class=(format!("{:?}", series.style).to_lowercase())
                            style=(format!("background:rgb({red},{green},{blue})")) {}
                        (series.name)
                    }
                }
            }
            figcaption { (sentence(caption)) }
        }
    }
}

fn written(part: &Part) -> Markup {
    html! {
        @match part {
            Part::Heading(0, text) => h2 { (text) },
            Part::Heading(_, text) => h3 { (text) },
            Part::Paragraph(text) => p { (sentence(text)) },
            Part::Notice(text) => p.notice { (sentence(text)) },
            Part::List(items) => ul { @for item in items { li { (sentence(item)) } } },
            Part::Table { headings, text_columns, rows } => div.table { table {
                thead { tr { @for (column, heading) in headings.iter().enumerate() {
                    th.number[column >= *text_columns] { (heading) }
                } } }
                tbody { @for row in rows { tr { @for (column, cell) in row.iter().enumerate() {
                    td.number[column >= *text_columns] { (cell) }
                } } } }
            } },
            Part::Code { text, .. } => pre { (text) },
            Part::Chart(chart, caption) => (figure(chart, caption)),
        }
    }
}

impl Page {
    pub fn to_html(&self, title: &str) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { (title) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    h1 { (title) }
                    @for part in &self.parts { (written(part)) "\n" }
                }
            }
        };
        page.into_string()
    }
}
