//! A document of plain text, tables and charts, written as HTML or Markdown. Whatever a text
//! holds, it stays text.

mod chart;
mod html;
mod markdown;

use super::chart::Chart;

#[derive(Debug, Clone)]
enum Part {
    /// With its depth below the title.
    Heading(usize, String),
    Paragraph(String),
    /// What no reader may miss.
    Notice(String),
    List(Vec<String>),
    /// The first `text_columns` are aligned left.
    Table {
        headings: Vec<String>,
        text_columns: usize,
        rows: Vec<Vec<String>>,
    },
    Code {
        language: &'static str,
        text: String,
    },
    /// With its caption.
    Chart(Box<Chart>, String),
}

#[derive(Debug, Clone, Default)]
pub struct Page {
    parts: Vec<Part>,
    /// That of the next headings.
    pub depth: usize,
}

impl Page {
    pub fn heading(&mut self, text: impl Into<String>) {
        self.parts.push(Part::Heading(self.depth, text.into()));
    }

    pub fn paragraph(&mut self, text: impl Into<String>) {
        self.parts.push(Part::Paragraph(text.into()));
    }

    pub fn notice(&mut self, text: impl Into<String>) {
        self.parts.push(Part::Notice(text.into()));
    }

    /// An empty list is left out.
    pub fn list(&mut self, items: impl IntoIterator<Item = String>) {
        let items = Vec::from_iter(items);
        self.parts.extend((!items.is_empty()).then_some(Part::List(items)));
    }

    /// A table with no rows is left out.
    pub fn table(
        &mut self,
        headings: &[impl AsRef<str>],
        text_columns: usize,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let headings = Vec::from_iter(headings.iter().map(|it| it.as_ref().to_owned()));
        let mut rows = Vec::from_iter(rows);
        rows.iter_mut().for_each(|row| row.resize(headings.len(), String::new()));
        self.parts.extend((!rows.is_empty()).then_some(Part::Table {
            headings,
            text_columns,
            rows,
        }));
    }

    pub fn code(&mut self, language: &'static str, text: &str) {
        self.parts.push(Part::Code { language, text: text.trim_end().to_owned() });
    }

    /// `remark` follows the title in the caption. A chart with nothing to draw is left out.
    pub fn chart(&mut self, chart: impl Into<Option<Chart>>, remark: &str) {
        if let Some(chart) = chart.into().filter(|it| chart::ranges(it).is_some()) {
            let caption = format!("{}. {remark}", chart.title).trim_end().to_owned();
            self.parts.push(Part::Chart(Box::new(chart), caption));
        }
    }

    pub fn append(&mut self, other: Self) {
        self.parts.extend(other.parts);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::publish::chart::{Axis, Series, Style};

    #[test]
    fn markup_in_a_name_stays_text() {
        let name = "<script>x</script> [a](b) | *c*\n# d ```";
        let mut page = Page::default();
        page.heading(name);
        page.table(&[name], 1, [vec![name.to_owned()]]);
        page.code("toml", name);
        let series = vec![Series::new(name, Style::Line, 0, [[0.0, 1.0], [1.0, 2.0]])];
        page.chart(Chart::new(name, Axis::new(name, name), Axis::new(name, ""), series), name);
        let (html, markdown) = (page.to_html(name), page.to_markdown(name));
        assert!(!html.contains("<script") && html.contains("<svg"));
        assert!(markdown.contains(r"| \<script\>x\</script\> \[a\](b) \| \*c\* \# d \`\`\` |"));
        assert!(markdown.contains("````toml\n<script>"));
    }
}
