//! Whether two clocks may be one, but for a time zone.

const NS_PER_S: i64 = 1_000_000_000;

/// Every zone is a whole number of these from UTC, and none is more than 14 hours.
const QUARTER_HOUR_NS: i64 = 900 * NS_PER_S;
const MAX_QUARTERS: i64 = 56;

/// Times from 2001 on are dates. Only a date has a zone.
const FIRST_DATE_NS: i64 = 1_000_000_000 * NS_PER_S;

/// A clock that began this many of a recording's lengths before it did not begin with it.
const MIN_AGE_LENGTHS: i64 = 100;
const MIN_AGE_NS: i64 = 1000 * NS_PER_S;

/// The first and last times of a recording and of its events, each on its own clock.
#[derive(Debug, Clone, Copy)]
pub struct Extents {
    pub recorded_ns: [i64; 2],
    pub events_ns: [i64; 2],
}

impl Extents {
    /// Whether overlapping times say that the clocks are one. Those of any two runs overlap if both
    /// count from zero.
    pub fn are_telling(self) -> bool {
        let [first_ns, last_ns] = self.recorded_ns;
        let length_ns = last_ns.saturating_sub(first_ns);
        first_ns > length_ns.saturating_mul(MIN_AGE_LENGTHS).clamp(MIN_AGE_NS, FIRST_DATE_NS)
    }

    /// Each shift that puts the events in the recording: none first, if that does, and then zones.
    pub fn shifts_ns(self) -> Vec<i64> {
        let ([first_ns, last_ns], [start_ns, end_ns]) = (self.recorded_ns, self.events_ns);
        let overlap_ns = |shift_ns: i64| {
            let until_ns = last_ns.min(end_ns.saturating_add(shift_ns));
            until_ns.saturating_sub(first_ns.max(start_ns.saturating_add(shift_ns)))
        };
        let shorter_ns = last_ns.saturating_sub(first_ns).min(end_ns.saturating_sub(start_ns));
        let zones = (-MAX_QUARTERS..=MAX_QUARTERS).map(|quarters| quarters * QUARTER_HOUR_NS);
        let zones = zones.filter(|&zone_ns| {
            zone_ns != 0 && first_ns >= FIRST_DATE_NS && overlap_ns(zone_ns) >= shorter_ns / 2
        });
        (overlap_ns(0) >= 0).then_some(0).into_iter().chain(zones).collect()
    }

    /// The shift to take where no trace can choose among them.
    pub fn plain_shift_ns(self) -> Option<i64> {
        match self.shifts_ns()[..] {
            [0, ..] => Some(0),
            [only] => Some(only),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn extents(origin_s: i64, recorded_s: [i64; 2], events_s: [i64; 2]) -> Extents {
        let in_ns = |times_s: [i64; 2]| times_s.map(|time_s| (origin_s + time_s) * NS_PER_S);
        Extents { recorded_ns: in_ns(recorded_s), events_ns: in_ns(events_s) }
    }

    #[test]
    fn only_dates_have_zones_and_a_long_log_may_have_several() {
        const DATE_S: i64 = 1_790_000_000;
        let nepal = extents(DATE_S, [20_700, 20_760], [10, 50]);
        assert!(nepal.are_telling() && nepal.plain_shift_ns() == Some(20_700 * NS_PER_S));
        assert!(extents(DATE_S, [3700, 3760], [10, 50]).shifts_ns().is_empty());
        let long = extents(DATE_S, [3000, 6000], [10, 50]);
        assert!(long.shifts_ns().len() == 3 && long.plain_shift_ns().is_none());
        assert!(extents(0, [3600, 3660], [10, 50]).shifts_ns().is_empty());
        let from_zero = extents(0, [0, 60], [10, 50]);
        assert!(!from_zero.are_telling() && from_zero.plain_shift_ns() == Some(0));
        assert!(extents(635_000, [0, 60], [10, 50]).are_telling());
    }
}
