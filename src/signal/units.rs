//! Units as table headers spell them, and their SI equivalents.

/// A value in the written unit, times `factor`, is the value in `unit`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Si {
    pub unit: &'static str,
    pub factor: f64,
}

const PREFIXED: [&str; 7] = ["W", "V", "A", "J", "s", "Hz", "B"];

const PREFIXES: [(&str, f64); 10] = [
    ("", 1.0),
    ("n", 1e-9),
    ("u", 1e-6),
    ("µ", 1e-6),
    ("μ", 1e-6),
    // What a µ that was not UTF-8 is read as.
    ("\u{fffd}", 1e-6),
    ("m", 1e-3),
    ("k", 1e3),
    ("M", 1e6),
    ("G", 1e9),
];

/// Spellings that mean the same in any letter case. `MW` and `mW` do not, so neither is here.
const SPELLED: [(&[&str], &str, f64); 22] = [
    (&["w", "watt", "watts"], "W", 1.0),
    (&["v", "volt", "volts"], "V", 1.0),
    (&["a", "amp", "amps", "ampere", "amperes"], "A", 1.0),
    (&["j", "joule", "joules"], "J", 1.0),
    (&["s", "sec", "secs", "second", "seconds"], "s", 1.0),
    (&["ns", "nsec"], "s", 1e-9),
    (&["us", "usec"], "s", 1e-6),
    (&["msec"], "s", 1e-3),
    (&["mins", "minutes"], "s", 60.0),
    (&["hours"], "s", 3600.0),
    (&["min"], "s", 60.0),
    (&["h"], "s", 3600.0),
    (&["kw"], "W", 1e3),
    (&["wh", "watthour", "watthours"], "J", 3600.0),
    (&["kwh"], "J", 3.6e6),
    (&["hz"], "Hz", 1.0),
    (&["ghz"], "Hz", 1e9),
    (&["kib"], "B", 1024.0),
    (&["mib"], "B", 1_048_576.0),
    (&["gib"], "B", 1_073_741_824.0),
    (&["c", "°c", "\u{fffd}c", "degc"], "C", 1.0),
    (&["%"], "%", 1.0),
];

const SPELLED_PREFIXES: [(&str, f64); 5] =
    [("", 1.0), ("nano", 1e-9), ("micro", 1e-6), ("milli", 1e-3), ("kilo", 1e3)];

/// The SI form of a written unit, if it is one that we know.
pub fn to_si(written: &str) -> Option<Si> {
    let lower = written.to_lowercase();
    let spelled = SPELLED_PREFIXES.iter().find_map(|&(prefix, multiple)| {
        let base = lower.strip_prefix(prefix)?;
        let &(_, unit, factor) =
            SPELLED.iter().find(|(spellings, ..)| spellings.contains(&base))?;
        Some(Si { unit, factor: factor * multiple })
    });
    if spelled.is_some() {
        return spelled;
    } else if ["mWh", "mwh"].contains(&written) {
        return Some(Si { unit: "J", factor: 3.6 });
    }
    // Nothing on a bench is measured in millihertz.
    if lower == "mhz" {
        return Some(Si { unit: "Hz", factor: 1e6 });
    }
    PREFIXES.iter().find_map(|&(prefix, factor)| {
        let base = written.strip_prefix(prefix)?;
        let unit = PREFIXED.iter().find(|unit| unit.eq_ignore_ascii_case(base))?;
        Some(Si { unit, factor })
    })
}

/// Splits `name [unit]` or `name (unit)`. Round brackets count only around a known unit.
pub fn split_heading(heading: &str) -> (&str, Option<&str>) {
    let heading = heading.trim();
    let inside = |open: char, close: char| {
        let (name, unit) = heading.strip_suffix(close)?.rsplit_once(open)?;
        Some((name.trim_end(), unit.trim()))
    };
    match inside('[', ']').or_else(|| inside('(', ')').filter(|(_, unit)| to_si(unit).is_some())) {
        Some((name, unit)) => (name, Some(unit).filter(|unit| !unit.is_empty())),
        None => (heading, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_convert_to_si() {
        for (written, unit, factor) in [
            ("mW", "W", 1e-3),
            ("MHz", "Hz", 1e6),
            ("µs", "s", 1e-6),
            ("kWh", "J", 3.6e6),
            ("ma", "A", 1e-3),
        ] {
            assert_eq!(to_si(written), Some(Si { unit, factor }), "{written}");
        }
        assert_eq!(to_si("furlong"), None);
    }

    #[test]
    fn round_brackets_hold_a_unit_only_when_it_is_one() {
        assert_eq!(split_heading(" power (mW) "), ("power", Some("mW")));
        assert_eq!(split_heading("power (left)"), ("power (left)", None));
        assert_eq!(split_heading("rate [1/s]"), ("rate", Some("1/s")));
    }
}
