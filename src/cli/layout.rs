//! Tables as a person reads them.

use comfy_table::{CellAlignment, Table, presets};
pub use wattbench::view::numbers::{prefix, quantity, significant, with_u95};
use wattbench::view::schema::{BRIEF, Table as Results, VERBOSE};

pub const SIMULATED: &str =
    "SIMULATED: these figures come from the virtual bench or an emulator, not from hardware.\n\n";

/// Text from a user's file must not steer the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// A channel's figures in one unit, which comes first, and to the same decimal place. The largest
/// has five digits, so rounding noise beside it is zero.
pub fn in_one_unit<const N: usize>(unit: &str, values: [Option<f64>; N]) -> (String, [String; N]) {
    let finite = || values.iter().flatten().filter(|value| value.is_finite());
    let largest = finite().fold(0.0, |largest, value| value.abs().max(largest));
    let takes_prefix = ["W", "J", "V", "A", "Hz", "s", "B"].contains(&unit);
    let (prefix, factor) = prefix(if takes_prefix { largest } else { 1.0 });
    let largest = largest / factor;
    let is_whole = finite().all(|value| (value / factor).fract() == 0.0);
    let decimals = if is_whole { 0.0 } else { (4.0 - largest.log10().floor()).max(0.0) } as usize;
    let text = |value: f64| {
        if largest != 0.0 && !(1e-4..1e7).contains(&largest) {
            return format!("{value:.4e}");
        }
        let is_zero = value.abs() <= 0.5 * 0.1_f64.powi(decimals as i32);
        format!("{:.decimals$}", if is_zero { 0.0 } else { value })
    };
    let texts = values.map(|value| value.map_or("-".to_owned(), |value| text(value / factor)));
    (format!("{prefix}{unit}"), texts)
}

/// The first `text_columns` are aligned left, and the rest right.
pub fn table(
    headings: &[&str],
    text_columns: usize,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(headings.iter().map(|heading| printable(heading)));
    table.add_rows(
        rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()),
    );
    for (number, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, 2));
        if number >= text_columns {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// A kernel's name may fill many lines.
const MAX_NAME: usize = 60;

pub fn results<T>(results: &Results<'_, T>, verbose: bool) -> String {
    let listing = results.listing(if verbose { VERBOSE } else { BRIEF });
    let rows = listing.texts().map(|mut row| {
        row[0] = format!("{:.MAX_NAME$}", row[0]);
        row
    });
    table(&listing.headings(), listing.text_columns(), rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_share_a_prefix_and_noise_has_no_sign() {
        for (unit, values, expected) in [
            ("Hz", [2.1e8, 1.4e9], "0.2100 1.4000 GHz"),
            ("A", [-1e-10, 12.3456], "0.000 12.346 A"),
            ("A", [-0.0042, 0.0007], "-4.2000 0.7000 mA"),
            ("W", [-0.0, 0.0], "0 0 W"),
            ("C", [41.0, 1250.0], "41 1250 C"),
            ("1/s", [0.0, 3.21e9], "0.0000e0 3.2100e9 1/s"),
        ] {
            let (unit, [low, high]) = in_one_unit(unit, values.map(Some));
            assert_eq!(format!("{low} {high} {unit}"), expected);
        }
        assert_eq!(in_one_unit("V", [None]), ("V".to_owned(), ["-".to_owned()]));
    }
}
