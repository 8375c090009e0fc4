//! Whether the groups that a column makes of a table's rows are devices, or states of one device.
//!
//! Devices are each read throughout, or one after the other over the same time. A state such as
//! `idle` holds for a while, and its rows are on the same grid as the others.

/// Most of a device's rows come after the same number of others' rows.
const STEADY_SHARE: f64 = 0.8;

/// A device is absent from the log where it waits for more than this many of its usual turns.
const ABSENT_TURNS: usize = 3;

/// A step between two devices' rows that is below this share of the usual one is off the grid.
const OFF_GRID_SHARE: f64 = 0.6;

/// What the order and the times of some rows show of their groups.
#[derive(Debug, Clone, Copy, Default)]
pub struct Evidence {
    /// The groups follow each other in a fixed order.
    pub take_turns: bool,
    /// Each is there from the start to the end, perhaps at a rate of its own.
    pub are_throughout: bool,
    /// Rows of different groups are closer in time than one logger's would be.
    pub are_off_grid: bool,
    /// Time begins again where the group changes, and nowhere else.
    pub restart: bool,
}

fn median<T: Copy + Ord>(mut values: Vec<T>) -> Option<T> {
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable(middle).1)
}

fn waits(places: &[usize]) -> Vec<usize> {
    places.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

impl Evidence {
    /// `groups` has each row's group. `times_ns` has its time, or is empty.
    pub fn of(groups: &[usize], times_ns: &[i64]) -> Self {
        let mut places = vec![Vec::new(); groups.iter().max().map_or(0, |last| last + 1)];
        groups.iter().enumerate().for_each(|(row, &group)| places[group].push(row));
        places.retain(|rows| rows.len() > 1);
        places.sort_by_key(|rows| std::cmp::Reverse(rows.len()));
        let [densest, second, ..] = &places[..] else { return Self::default() };
        let usual = |rows: &[usize]| median(waits(rows)).unwrap_or(1);
        let are_most = |rows: usize| rows as f64 >= STEADY_SHARE * groups.len() as f64;
        let in_turn = |rows: &Vec<usize>| {
            let turn = usual(rows);
            if turn > 1 { 1 + waits(rows).iter().filter(|&&wait| wait == turn).count() } else { 0 }
        };
        let is_throughout = |rows: &&Vec<usize>| {
            let longest = ABSENT_TURNS * usual(rows);
            let present: usize = waits(rows).into_iter().filter(|&wait| wait <= longest).sum();
            (present + 2 * usual(rows)) as f64 >= STEADY_SHARE * groups.len() as f64
        };
        let steady = Vec::from_iter(places.iter().filter(is_throughout));
        let take_turns = are_most(places.iter().map(in_turn).sum()) && usual(densest) > 1;
        let are_throughout = is_throughout(&densest)
            && is_throughout(&second)
            && are_most(steady.iter().map(|it| it.len()).sum());
        if times_ns.len() != groups.len() {
            return Self { take_turns, are_throughout, ..Self::default() };
        }
        let step_ns = |from: usize, to: usize| times_ns[to].saturating_sub(times_ns[from]);
        let steps_ns =
            |rows: &[usize]| Vec::from_iter(rows.windows(2).map(|it| step_ns(it[0], it[1])));
        let changes =
            Vec::from_iter((1..groups.len()).filter(|&row| groups[row] != groups[row - 1]));
        let even_ns = median(steps_ns(densest)).unwrap_or(0) as f64 / usual(densest) as f64;
        let is_close = |&&row: &&usize| {
            let step_ns = step_ns(row - 1, row);
            (step_ns as f64) < OFF_GRID_SHARE * even_ns || (step_ns == 0 && take_turns)
        };
        let falls = changes.iter().filter(|&&row| step_ns(row - 1, row) < 0).count();
        let run_forwards = places.iter().all(|rows| steps_ns(rows).iter().all(|&step| step >= 0));
        Self {
            take_turns,
            are_throughout,
            are_off_grid: 2 * changes.iter().filter(is_close).count() >= second.len(),
            restart: run_forwards && falls > 0 && 2 * falls >= changes.len(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(group: impl Fn(i64) -> i64, time: impl Fn(i64) -> i64) -> Evidence {
        let groups = Vec::from_iter((0..120).map(|row| group(row) as usize));
        Evidence::of(&groups, &Vec::from_iter((0..120).map(time)))
    }

    #[test]
    fn devices_that_are_read_in_a_burst_take_turns_off_the_grid() {
        let found = of(|row| row % 4, |row| row / 4 * 1000 + row % 4);
        assert!(found.take_turns && found.are_off_grid && !found.restart);
    }

    #[test]
    fn devices_that_are_listed_one_after_the_other_restart() {
        let found = of(|row| row / 60, |row| row % 60);
        assert!(found.restart && !found.take_turns && !found.are_throughout);
    }

    #[test]
    fn states_of_one_device_are_on_its_grid() {
        let phases = of(|row| row / 20 % 2, |row| row * 1000);
        assert!(!phases.take_turns && !phases.are_throughout && !phases.are_off_grid);
        let ticks = of(|row| i64::from(row % 10 == 0), |row| row * 1000);
        assert!(!ticks.take_turns && !ticks.are_off_grid && !ticks.restart);
    }
}
