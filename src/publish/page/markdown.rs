//! A page as Markdown, without its charts.

use super::{Page, Part};

fn escaped(text: &str) -> String {
    let mut escaped = String::new();
    for (at, letter) in text.char_indices() {
        let in_word = text[..at].ends_with(char::is_alphanumeric)
            && text[at + letter.len_utf8()..].starts_with(char::is_alphanumeric);
        if "\\`*[]<>|#&~$".contains(letter) || (letter == '_' && !in_word) {
            escaped.push('\\');
        }
        escaped.push(if letter.is_control() { ' ' } else { letter });
    }
    escaped
}

fn row(cells: &[String]) -> String {
    format!("| {} |", Vec::from_iter(cells.iter().map(|it| escaped(it))).join(" | "))
}

fn written(part: &Part) -> Option<String> {
    Some(match part {
        Part::Heading(depth, text) => format!("{} {}", "#".repeat(depth + 2), escaped(text)),
        Part::Paragraph(text) => escaped(text),
        Part::Notice(text) => format!("> **{}**", escaped(text)),
        Part::List(items) => {
            Vec::from_iter(items.iter().map(|it| format!("- {}", escaped(it)))).join("\n")
        }
        Part::Table { headings, text_columns, rows } => {
            let rule =
                (0..headings.len()).map(|it| if it < *text_columns { "---|" } else { "--:|" });
            let head = [row(headings), format!("|{}", String::from_iter(rule))];
            Vec::from_iter(head.into_iter().chain(rows.iter().map(|it| row(it)))).join("\n")
        }
        Part::Code { language, text } => {
            let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest.max(2) + 1);
            format!("{fence}{language}\n{text}\n{fence}")
        }
        Part::Chart(..) => return None,
    })
}

impl Page {
    pub fn to_markdown(&self, title: &str) -> String {
        let parts = [format!("# {}", escaped(title))]
            .into_iter()
            .chain(self.parts.iter().filter_map(written));
        Vec::from_iter(parts).join("\n\n") + "\n"
    }
}
