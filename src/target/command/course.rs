//! When a command ran, given that we may not have been running all that time ourselves.

use crate::signal::seconds_between;
use crate::target::os::ProcessChange;

/// After a pause, our threads wake within this time of each other.
const WAKING_NS: i64 = 100_000_000;

/// A scheduler continues a job's processes within this time of each other.
const CONTINUING_NS: i64 = 1_000_000_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Course {
    /// The last time at which the command is known to have run.
    pub end_ns: i64,
    /// It ended at some moment in this time after `end_ns`, while we were stopped.
    pub unseen_end_s: f64,
    /// The times in which it was stopped together with us.
    pub suspended_ns: Vec<(i64, i64)>,
    /// The time in which we were stopped, and it was not known to be.
    pub unwatched_s: f64,
}

impl Course {
    /// `noticed_ns` is when we learnt of its end, and `changes` when of its stops.
    pub fn new(
        start_ns: i64,
        noticed_ns: i64,
        changes: &[(i64, ProcessChange)],
        pauses_ns: &[(i64, i64)],
    ) -> Self {
        let mut course = Self { end_ns: noticed_ns, ..Self::default() };
        for &(from_ns, to_ns) in pauses_ns.iter().filter(|it| it.1 > start_ns && it.0 < noticed_ns)
        {
            let from_ns = from_ns.max(start_ns);
            // Of a stop and its end that both fell in the pause, the system tells only the end.
            let mut after = changes.iter().filter(|it| it.0 > to_ns - WAKING_NS);
            let was_suspended = after.next().is_some_and(|it| it.0 < to_ns + CONTINUING_NS)
                || changes
                    .iter()
                    .rfind(|it| it.0 <= to_ns - WAKING_NS)
                    .is_some_and(|it| it.1 == ProcessChange::Stopped);
            if was_suspended {
                course.suspended_ns.push((from_ns, to_ns.min(noticed_ns)));
            } else if noticed_ns < to_ns + WAKING_NS {
                course.end_ns = from_ns;
                course.unseen_end_s = seconds_between(from_ns, noticed_ns);
            } else {
                course.unwatched_s += seconds_between(from_ns, to_ns);
            }
        }
        course
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::signal::NS_PER_S;

    const S: i64 = NS_PER_S as i64;

    #[test]
    fn a_pause_is_the_commands_only_if_it_is_known_to_have_run_through_it() {
        let pauses_ns = [(2 * S, 5 * S)];
        let ran_on = Course::new(0, 8 * S, &[], &pauses_ns);
        assert_eq!(ran_on, Course { end_ns: 8 * S, unwatched_s: 3.0, ..Course::default() });

        let ended_unseen = Course::new(0, 5 * S, &[], &pauses_ns);
        assert_eq!(ended_unseen, Course { end_ns: 2 * S, unseen_end_s: 3.0, ..Course::default() });

        let suspended =
            Course { end_ns: 8 * S, suspended_ns: pauses_ns.into(), ..Course::default() };
        for change in [(5 * S + 1000, ProcessChange::Continued), (2 * S, ProcessChange::Stopped)] {
            assert_eq!(Course::new(0, 8 * S, &[change], &pauses_ns), suspended);
        }
        assert_eq!(Course::new(6 * S, 8 * S, &[], &pauses_ns).unwatched_s, 0.0);
    }
}
