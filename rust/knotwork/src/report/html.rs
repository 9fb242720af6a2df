//! Reports and tables as HTML, for notebooks. All text is escaped.

use super::{Cells, Report, Section, Table, text};

/// Taller output scrolls, so that a large committee does not bury the notebook.
const FRAME: &str = "max-height:32em;overflow:auto";
/// A browser slows down on longer tables.
const ROWS_SHOWN: usize = 1000;

impl Report {
    /// The report as a fragment of HTML.
    pub fn to_html(&self) -> String {
        let section = |section: &Section| match section {
            Section::Text(text) => format!("<pre>{}</pre>", escaped(text.trim_end())),
            Section::Table(table) | Section::Records(_, table) => table.element(),
        };
        let sections: String = self.sections.iter().map(section).collect();
        framed(&format!("<p><strong>{}</strong></p>{sections}", escaped(&self.title)))
    }
}

impl Table {
    /// The table as a fragment of HTML, with at most 1,000 rows.
    ///
    /// ```
    /// let table = knotwork::report::Table::default().with("a<b", [0.5]);
    /// assert!(table.to_html().contains(">a&lt;b</th>"));
    /// ```
    pub fn to_html(&self) -> String {
        framed(&self.element())
    }

    fn element(&self) -> String {
        let mut rows: Vec<String> = Vec::new();
        let mut count = 0;
        for (name, cells) in &self.columns {
            let is_text = matches!(cells, Cells::Text(_) | Cells::Lists(_));
            let align = if is_text { "left" } else { "right" };
            let printed = cells.printed();
            count = count.max(printed.len());
            rows.resize(1 + count.min(ROWS_SHOWN), String::new());
            let contents = std::iter::once(text::plain(name)).chain(printed);
            for (at, (row, content)) in rows.iter_mut().zip(contents).enumerate() {
                let (tag, content) = (if at == 0 { "th" } else { "td" }, escaped(&content));
                *row += &format!("<{tag} style=\"text-align:{align}\">{content}</{tag}>");
            }
        }
        let mut rows = rows.iter().map(|row| format!("<tr>{row}</tr>"));
        let (head, body) = (rows.next().unwrap_or_default(), rows.collect::<String>());
        let rest = match count.saturating_sub(ROWS_SHOWN) {
            0 => String::new(),
            more => format!("<p>and {}</p>", text::count(more, "more row")),
        };
        format!("<table><thead>{head}</thead><tbody>{body}</tbody></table>{rest}")
    }
}

/// The two classes tell MathJax 2 and 3 that text between dollar signs is no formula.
fn framed(html: &str) -> String {
    format!("<div class=\"tex2jax_ignore mathjax_ignore\" style=\"{FRAME}\">{html}</div>")
}

/// `text` for the content of an element. A dollar sign gets an element of its own, for viewers that
/// look for formulas whatever the class.
fn escaped(text: &str) -> String {
    let pairs = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("$", "<span>$</span>")];
    pairs.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to))
}
