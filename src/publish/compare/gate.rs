//! The test against a threshold. It fails what rose, and also what cannot be shown not to have.

use super::{Change, Verdict};
use crate::signal::{Code, Diagnostics};

/// A rise above the threshold is put down to chance only up to this size. It is a little more than
/// the assumed run variation, so that a threshold below that does not fail like runs.
const MAX_EXCUSED_RISE_PCT: f64 = 3.0;

/// An interval that reaches further than this above the threshold could hide a large rise. Two
/// cards' uncalibrated sensors just keep within it.
const MAX_HIDDEN_RISE_PCT: f64 = 10.0;

/// `joint_u95_pct` holds together with the other energies' intervals, of which one in twenty would
/// otherwise be significant by chance.
fn objection(
    change_pct: f64,
    [u95_pct, joint_u95_pct]: [f64; 2],
    threshold_pct: f64,
) -> Option<Verdict> {
    if change_pct > threshold_pct.max(joint_u95_pct) {
        return Some(Verdict::Regression);
    }
    let is_open = change_pct > threshold_pct.max(MAX_EXCUSED_RISE_PCT)
        || change_pct + u95_pct > threshold_pct + MAX_HIDDEN_RISE_PCT;
    is_open.then_some(Verdict::Inconclusive)
}

/// Whether every energy passes.
pub fn judge(changes: &mut [Change], threshold_pct: f64, diagnostics: &mut Diagnostics) -> bool {
    let count = changes.iter().filter(|change| change.significant.is_some()).count();
    let mut blunt = 0;
    for change in changes.iter_mut().filter(|change| change.significant.is_some()) {
        let Some((change_pct, ratio)) = change.change_pct.zip(change.ratio.as_ref()) else {
            continue;
        };
        let widths_pct = [ratio.u95(), ratio.joint_u95(count)].map(|share| 100.0 * share);
        match objection(change_pct, widths_pct, threshold_pct) {
            Some(verdict) => change.verdict = verdict,
            None => blunt += usize::from(widths_pct[1] > threshold_pct && threshold_pct > 0.0),
        }
    }
    if blunt > 0 {
        let message = format!(
            "for {blunt} of {} energies, a rise of just {threshold_pct}% would not be significant, \
             and could pass; give more runs a side, or repeat the calls more",
            changes.len()
        );
        diagnostics.add(Code::Insensitive, message);
    }
    changes.iter().all(|change| change.verdict.passes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_interval_excuses_neither_a_rise_nor_the_chance_of_one() {
        let judged = |change_pct, u95_pct| objection(change_pct, [u95_pct; 2], 2.0);
        assert_eq!([judged(1.9, 0.1), judged(2.4, 2.5), judged(-50.0, 40.0)], [None; 3]);
        assert_eq!([judged(2.1, 0.1), judged(40.0, 30.0)], [Some(Verdict::Regression); 2]);
        let open = [judged(40.0, 60.0), judged(5.0, 6.0), judged(0.0, 40.0)];
        assert_eq!(open, [Some(Verdict::Inconclusive); 3]);
    }
}
