//! The part of a stored warning or failure that is our own.
//!
//! A reader of a dataset must learn that an instrument was lost, and must not learn what a program
//! printed. Our messages begin in plain words, and bring in another's text with a backtick or a
//! colon. So a message is kept as long as it has only plain words, numbers and published names.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::signal::secrets::{WITHHELD, pattern};

/// A quotation with its punctuation, or a word.
static PIECE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\(?`[^`]*`\S*|\S+"));
static PLAIN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)^(?: (?:--)?[A-Za-z][a-z]{0,13}(?:-[a-z]{1,12})? | [A-Z]{2,5}s? | WATTBENCH_[A-Z]+
        | [-+−±]?\d{1,10}(?:\.\d+)?(?:e-?\d+)?%? | [µkM]?(?:s|W|Hz|S/s) | °C | [KMG]iB | [a-z]+\(s
        | (?:host|user|serial|uuid|address|job)-\d+ )(?:'s)?$",
    )
});
/// As after `exit status:`.
static STATUS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ \d{1,3}(?: \(SIG[A-Z]+\))?\)"));

/// The message up to the first text that may be another's. `names` are published anyway.
pub fn own_part(message: &str, names: &HashSet<String>) -> String {
    let mut is_opening = true;
    for piece in PIECE.find_iter(message) {
        let bare =
            piece.as_str().trim_start_matches('(').trim_end_matches([',', ';', '.', ':', ')']);
        let is_name = names.contains(bare.trim_matches('`'));
        let is_known = |part: &str| names.contains(part) || PLAIN.is_match(part);
        // Such as `STREAM:CHANNEL` and `FILE:LINE`.
        let parts = || bare.split([':', '=']);
        let is_address =
            parts().next().is_some_and(|it| names.contains(it)) && parts().all(is_known);
        if !(is_name || is_address || PLAIN.is_match(bare)) {
            return format!("{}{WITHHELD}", &message[..piece.start()]);
        }
        is_opening &= is_name || is_address;
        let rest = &message[piece.end()..];
        if piece.as_str().ends_with(':') && !is_opening && !STATUS.is_match(rest) {
            return format!("{} {WITHHELD}", &message[..piece.end()]);
        }
    }
    message.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_ends_where_it_quotes_another_program() {
        let names = ["daq", "daq.csv", "aux12.current", "train 1"].map(str::to_owned).into();
        for whole in [
            "daq.csv:12: the last row is cut short and was left out",
            "daq:aux12.current stops at exactly 4.5 in 30 samples, which count as clipped",
            "`train 1`: the command failed (exit status: 3)",
            "other processes use GPU 0 (ids 17, 18), and their work is measured too",
        ] {
            assert_eq!(own_part(whole, &names), whole);
        }
        for (message, own) in [
            ("`daq`: it was lost: open sesame", "`daq`: it was lost: WITHHELD"),
            (
                "2 line(s) are left out, such as `open` sesame`",
                "2 line(s) are left out, such as WITHHELD",
            ),
            ("cannot write /home/me/x1", "cannot write WITHHELD"),
        ] {
            assert_eq!(own_part(message, &names), own);
            assert_eq!(own_part(own, &names), own);
        }
    }
}
