//! What a column's name says: its words, and the unit among them.

use crate::signal::units;

/// A prefix and a unit that a change of case or an underscore has parted.
const PARTED_UNITS: [&str; 14] =
    ["mW", "uW", "kW", "mJ", "uJ", "kJ", "mV", "mA", "uA", "kWh", "mWh", "MHz", "GHz", "kHz"];
const SPELLED_PREFIXES: [&str; 4] = ["nano", "micro", "milli", "kilo"];

/// Words that `TIMESTAMPUS` and `gpuid` join with nothing between them.
const GLUED_STARTS: [&str; 6] = ["timestamp", "time", "elapsed", "gpu", "device", "node"];
const GLUED_ENDS: [&str; 7] = ["seconds", "sec", "ms", "us", "ns", "id", "index"];

const POWER_WORDS: [&str; 8] =
    ["power", "pwr", "consumption", "draw", "p", "leistung", "puissance", "potencia"];
const ENERGY_WORDS: [&str; 4] = ["energy", "consumption", "e", "energie"];
/// What has a power. `gpu_w` is in watts, and `disk_w` and `image_w` are not.
const CONSUMER_WORDS: [&str; 22] = [
    "cpu", "gpu", "ane", "soc", "pkg", "package", "core", "cores", "uncore", "dram", "ram", "node",
    "host", "system", "sys", "board", "wall", "psu", "total", "idle", "avg", "mean",
];
/// A name with one of these holds a ratio or a multiple, whatever unit follows.
const DERIVED_WORDS: [&str; 14] = [
    "per",
    "perf",
    "fps",
    "flops",
    "gflops",
    "tflops",
    "ops",
    "tokens",
    "eff",
    "efficiency",
    "x",
    "deci",
    "centi",
    "squared",
];

/// A unit that is spelled out, as `watt` is, cannot be an abbreviation of anything else.
const MIN_SPELLED_LETTERS: usize = 4;

fn split_at_case(part: &str) -> Vec<String> {
    let letters = Vec::from_iter(part.chars());
    let mut words = vec![String::new()];
    for (at, &letter) in letters.iter().enumerate() {
        let before = letters[at.saturating_sub(1)];
        let next_is_lower = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        let begins = match before.is_numeric() {
            // The 300 W of `fps_300W` is a setting, and no unit.
            true => letters[at..].iter().take_while(|it| it.is_alphabetic()).count() > 2,
            false if letter.is_uppercase() => before.is_lowercase() || next_is_lower,
            false => letter.is_numeric(),
        };
        words.extend((begins && at > 0).then(String::new));
        words.last_mut().into_iter().for_each(|word| word.push(letter));
    }
    words
}

/// `TimeStampUs` and `time_stamp_us` have three each.
fn cased_words(name: &str) -> Vec<String> {
    let parts = name.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
    let mut words: Vec<String> = Vec::new();
    for word in parts.flat_map(split_at_case) {
        let last = words.last().cloned().unwrap_or_default();
        let (lower, joined) = (last.to_lowercase(), format!("{last}{word}"));
        let is_one = PARTED_UNITS.contains(&joined.as_str())
            || SPELLED_PREFIXES.contains(&lower.as_str())
            || (lower.ends_with("watt") && word.to_lowercase().starts_with("hour"));
        let glued = ["power", "pwr", "energy"].iter().find_map(|it| {
            let unit = format!("{}{word}", lower.strip_prefix(it)?);
            PARTED_UNITS.contains(&unit.as_str()).then(|| [(*it).to_owned(), unit])
        });
        if let Some(both) = glued {
            words.pop();
            words.extend(both);
        } else if is_one && !last.is_empty() {
            words.pop();
            words.push(joined);
        } else {
            words.push(word);
        }
    }
    words
}

/// In lower case.
pub fn words(name: &str) -> Vec<String> {
    let unglued = |word: &String| {
        let word = word.to_lowercase();
        let parts = GLUED_STARTS.iter().find_map(|&start| {
            let rest = word.strip_prefix(start)?;
            let rest = GLUED_ENDS
                .iter()
                .find(|end| rest == **end || rest.strip_prefix("in") == Some(end))?;
            Some(vec![start.to_owned(), (*rest).to_owned()])
        });
        parts.unwrap_or(vec![word])
    };
    cased_words(name).iter().flat_map(unglued).collect()
}

pub fn has_any(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()))
}

/// Whether it names a power, in whatever unit.
pub fn is_of_power(name: &str) -> bool {
    has_any(&words(name), &POWER_WORDS)
}

fn quantity_words(unit: &str) -> &'static [&'static str] {
    match unit {
        "W" => &POWER_WORDS,
        "J" => &ENERGY_WORDS,
        "V" => &["voltage", "volt", "u", "vbus", "vin"],
        "A" => &["current", "i"],
        "C" => &["temp", "temperature"],
        "Hz" => &["clock", "clk", "freq", "frequency"],
        _ => &[],
    }
}

/// A known unit in brackets that something follows, as in `Board Pwr(W) (API)`.
fn bracketed_unit(name: &str) -> Option<&str> {
    let insides = name.split(['(', '[']).skip(1).filter_map(|it| it.split_once([')', ']']));
    insides.map(|it| it.0.trim()).filter(|it| units::to_si(it).is_some()).last()
}

/// The unit of `power_w`, `PkgWatt` or `Consumption/W`. A name that may mean something else has none.
pub fn unit_in(name: &str) -> Option<String> {
    if let Some(unit) = bracketed_unit(name) {
        return Some(unit.to_owned());
    }
    let cased = cased_words(name);
    let lower = Vec::from_iter(cased.iter().map(|word| word.to_lowercase()));
    if has_any(&lower, &DERIVED_WORDS) {
        return None;
    }
    let unit_at = |at: usize| {
        let word = cased[at].as_str();
        // `POWER_MW` may be of milliwatts or megawatts, and `powerMw` is of the first.
        let is_mega =
            word.len() > 1 && word.starts_with('M') && word[1..].starts_with(char::is_uppercase);
        let written = if is_mega { word } else { &lower[at] };
        let si = units::to_si(written)?;
        let quantities = quantity_words(si.unit);
        if quantities.is_empty()
            || (is_mega && si.unit != "Hz" && !name.contains(char::is_lowercase))
        {
            return None;
        }
        let names_quantity = has_any(&lower, quantities);
        let is_spelled = word.len() >= MIN_SPELLED_LETTERS;
        let is_placed =
            at + 1 == cased.len() || has_any(&lower[at.saturating_sub(1)..at], quantities);
        let is_plain = match word.len() {
            1 if ["W", "J"].contains(&si.unit) => has_any(&lower, &CONSUMER_WORDS) || name == "W",
            1 => false,
            _ => !name.contains('/'),
        };
        ((is_spelled || is_placed) && (names_quantity || is_plain)).then(|| written.to_owned())
    };
    (0..cased.len()).rev().find_map(unit_at)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_unit_is_found_as_people_write_it() {
        for (name, unit, factor) in [
            ("power_w", "W", 1.0),
            ("PkgWatt", "W", 1.0),
            ("Actual Consumption/W", "W", 1.0),
            ("n1_watts", "W", 1.0),
            ("gpu0_power_mW_avg", "W", 1e-3),
            ("PowermW", "W", 1e-3),
            ("powerMw", "W", 1e-3),
            ("MilliWatts", "W", 1e-3),
            ("Battery Power [uW] (Raw)", "W", 1e-6),
            ("energy_uj", "J", 1e-6),
            ("watt_hours", "J", 3600.0),
            ("current_a", "A", 1.0),
            ("Avg_MHz", "Hz", 1e6),
        ] {
            let found = unit_in(name).and_then(|it| units::to_si(&it));
            assert_eq!(found, Some(units::Si { unit, factor }), "{name}");
        }
    }

    #[test]
    fn a_name_that_may_mean_something_else_has_no_unit() {
        for name in [
            "power",
            "power_a",
            "image_w",
            "tokens_per_watt",
            "Perf/W Total(F/J) (API)",
            "GFLOPS/W",
            "fps_300W",
            "POWER_MW",
            "watts_x10",
        ] {
            assert_eq!(unit_in(name), None, "{name}");
        }
    }
}
