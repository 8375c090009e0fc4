//! A sensor's updates as its certificate corrects them, and the uncertainty that is left.

use std::f64::consts::{E, SQRT_2};
use std::rc::Rc;

use super::sharpen::{MIN_WINDOW_UPDATES, sharpen};
use super::{Update, Updates};
use crate::analysis::sensors::{Blindness, Series};
use crate::calibration::{SensorCertificate, SensorFigures};
use crate::signal::numbers::quantity;
use crate::signal::{
    Block, Channel, Code, Column, Diagnostics, Domain, Linear, Reading, Result, Storage, Stream,
    Summary, seconds_between, to_ns,
};

/// Beyond the certificate's range the slope may be wrong by this share, and by as much again for
/// each width of the range, as a bend would make it.
const BEYOND_SLOPE_SHARE: f64 = 0.25;

/// A window carries a step's height times this share of its length across the step. Once it is
/// undone, steps that follow each other within a window leave the second share.
const CARRIED_SHARE: f64 = 1.0 / 8.0;
const SHARPENED_SHARE: f64 = 1.0 / 16.0;

/// From a standard error to a `u95` that no sum with further errors falls below.
const LEAST_COVERAGE_FACTOR: f64 = 1.95;

/// Of the certificate's range, on each side; and of the readings, that may lie beyond unremarked.
const RANGE_MARGIN: f64 = 0.05;
const STRAY_SHARE: f64 = 0.02;

#[derive(Debug)]
pub struct Correction {
    /// It has the raw stream's name and clock, and one channel.
    pub stream: Stream,
    /// Each at the centroid of what it saw; NaN in a hole.
    times_ns: Vec<i64>,
    watts: Vec<f64>,
    /// From the true power to the raw one.
    pub line: Linear,
    figures: SensorFigures,
    spacing_s: f64,
    /// The share of the time that these readings saw, if it is known.
    seen_share: Option<f64>,
    pub blindness: Option<Rc<Blindness>>,
    /// The standard error, in corrected watts, that a level may have throughout.
    misfit_w: f64,
    frozen_s: Option<f64>,
}

/// A counter's long rise, as across a stall, becomes several, so that no energy is lost between.
fn evenly(updates: &Updates) -> Vec<Update> {
    let pieces = |it: &Update| {
        let (it, count) = (*it, (it.span_s / updates.spacing_s).round().clamp(1.0, 1e6));
        (0..count as usize).map(move |n| Update {
            time_s: it.time_s + it.span_s * ((n as f64 + 0.5) / count - 0.5),
            ..it
        })
    };
    updates.list.iter().flat_map(pieces).collect()
}

/// `None` where the certificate does not fix the window. A sensor that is read seldom is as blind as
/// one with a short window.
fn seen_share(figures: &SensorFigures, poll_s: f64) -> Option<f64> {
    let lag_s = figures.lag_s.unwrap_or(0.0);
    let of_polls = figures.window_s.or(figures.update_period_s).map(|it| (it + lag_s) / poll_s);
    match (figures.seen_share, of_polls) {
        (Some(share), _) => Some(share.min(of_polls.unwrap_or(1.0))),
        (None, _) => figures.window_s.and(of_polls).filter(|&share| share < 1.0),
    }
}

impl Correction {
    pub fn new(series: Series<'_>, certificate: &SensorCertificate) -> Result<Self> {
        let (updates, figures, line) = (
            Updates::with_period(series, certificate.figures.update_period_s)?,
            certificate.figures.clone(),
            certificate.line(),
        );
        let (list, lag_s) = (evenly(&updates), figures.lag_s.unwrap_or(0.0));
        let spacing_s =
            figures.update_period_s.map_or(updates.spacing_s, |it| it.max(updates.poll_s));
        let spacing_s = if updates.is_counter { updates.spacing_s } else { spacing_s };
        let window_s = if updates.is_counter {
            0.0
        } else {
            figures.window_s.or(figures.likely_window_s).unwrap_or(spacing_s)
        };
        // The lag is undone below, which takes its part of the age with it.
        let age_s = figures.age_s.map_or(window_s / 2.0, |age_s| age_s - lag_s);
        let mut rows = vec![(0.0, f64::NAN)];
        for (number, update) in list.iter().enumerate() {
            let before = if update.follows_hole { update } else { &list[number.saturating_sub(1)] };
            let after = list.get(number + 1).filter(|it| !it.follows_hole).unwrap_or(update);
            let slope = (after.watts - before.watts) / (after.time_s - before.time_s).max(1e-9);
            let (time_s, watts) =
                (update.time_s - age_s, line.invert(update.watts + lag_s * slope));
            if number > 0 && update.follows_hole {
                rows.push((time_s - spacing_s / 2.0, f64::NAN));
            }
            rows.push((time_s, watts));
        }
        for run in rows[1..].split_mut(|row| row.1.is_nan()) {
            let mut watts = Vec::from_iter(run.iter().map(|row| row.1));
            sharpen(&mut watts, figures.window_s.unwrap_or(0.0) / spacing_s);
            run.iter_mut().zip(watts).for_each(|(row, watts)| row.1 = watts);
        }
        // The first and last value stand for the ends of the recording.
        rows[0] = (rows[1].0.min(0.0) - spacing_s / 2.0, rows[1].1);
        let (last_s, last_w) = rows[rows.len() - 1];
        rows.push((last_s.max(updates.end_s) + spacing_s / 2.0, last_w));
        let mut latest_ns = i64::MIN;
        let in_order = |row: &(f64, f64)| {
            latest_ns = latest_ns.max(updates.origin_ns.saturating_add(to_ns(row.0)));
            latest_ns
        };
        let (raw, about) = (series.about(), &series.source.contents().streams[series.stream]);
        let is_calibrated = figures.gain.is_some();
        let seen_share =
            if updates.is_counter { Some(1.0) } else { seen_share(&figures, updates.poll_s) };
        let rows = Vec::from_iter(rows.iter().map(in_order).zip(rows.iter().map(|row| row.1)));
        let mut channel = Channel {
            reading: Reading::Point,
            errors: if is_calibrated { certificate.errors_in_use() } else { raw.errors.clone() },
            unknown_errors: if is_calibrated {
                certificate.unknown_errors.clone()
            } else {
                raw.unknown_errors.clone()
            },
            window_s: Some(window_s.max(spacing_s).max(lag_s / 4.0)),
            domain: raw
                .domain
                .clone()
                .or(Some(Domain { name: series.address(), not_summed: None })),
            missing_reasons: raw.missing_reasons.clone(),
            ..Channel::new(&raw.name, Some("W"), Storage::Number)
        };
        channel.unknown_errors.extend(figures.age_s.is_none().then(|| {
            "the sensor's delay, which moves energy across the ends of an interval".to_owned()
        }));
        Ok(Self {
            stream: Stream {
                sensor: about.sensor.clone(),
                ..Stream::timed(&about.name, &about.clock, &about.origin, vec![channel])
            },
            times_ns: rows.iter().map(|it| it.0).collect(),
            watts: rows.iter().map(|it| it.1).collect(),
            line,
            figures,
            spacing_s,
            seen_share,
            blindness: Blindness::of_updates(&rows, spacing_s, seen_share).map(Rc::new),
            misfit_w: certificate.misfit_stderr_w(),
            frozen_s: updates.frozen_s(),
        })
    }

    pub fn rows(&self) -> Block {
        Block {
            times_ns: self.times_ns.clone(),
            columns: vec![Column::Numbers(self.watts.clone())],
        }
    }

    fn between(&self, from_ns: i64, to_ns: i64) -> &[f64] {
        let first = self.times_ns.partition_point(|&it| it < from_ns);
        &self.watts[first..self.times_ns.partition_point(|&it| it <= to_ns).max(first)]
    }

    /// The energy that the raw sensor gives where this one gives `joules`.
    pub fn raw_j(&self, joules: f64, duration_s: f64) -> f64 {
        self.line.slope * joules + self.line.offset * duration_s
    }

    /// The most that the window and a misjudged delay can carry across the ends of intervals.
    pub fn ends_limit_j(&self, intervals_ns: &[(i64, i64)]) -> f64 {
        let width_s = self.stream.channels[0].window_s.unwrap_or(self.spacing_s);
        let is_sharpened = self.figures.window_s >= Some(MIN_WINDOW_UPDATES * self.spacing_s);
        let carried_s = width_s * if is_sharpened { SHARPENED_SHARE } else { CARRIED_SHARE }
            + self.figures.age_u95_s.unwrap_or(width_s.min(2.0 * self.spacing_s));
        let lag_u95_s = self.figures.lag_u95_s.unwrap_or(0.0);
        let uncertainty_s = if self.figures.lag_s > Some(0.0) {
            carried_s + lag_u95_s
        } else {
            // The age has the mean delay of a lag that went unnoticed, which leaves only its blur.
            carried_s.hypot(lag_u95_s / E)
        };
        let reach_ns = to_ns(width_s + uncertainty_s);
        let at = |time_ns: i64| {
            let near = Summary::of(
                self.between(time_ns.saturating_sub(reach_ns), time_ns.saturating_add(reach_ns))
                    .iter()
                    .copied(),
            );
            (near.max - near.min).max(0.0) * uncertainty_s
        };
        intervals_ns.iter().map(|&(from_ns, to_ns)| at(from_ns) + at(to_ns)).sum()
    }

    /// What single readings' noise leaves in the energy of so long a time.
    pub fn noise_stderr_j(&self, duration_s: f64) -> f64 {
        let noise_w = self.figures.rms_w.unwrap_or(0.0) / self.line.slope;
        noise_w * (self.spacing_s * duration_s).sqrt()
    }

    /// The most by which the line may be wrong at this power, for lying outside its range.
    pub fn beyond_limit_w(&self, watts: f64) -> f64 {
        let Some([low_w, high_w]) = self.figures.range_w else { return 0.0 };
        let beyond_w = (low_w - watts).max(watts - high_w).max(0.0);
        BEYOND_SLOPE_SHARE * beyond_w * (1.0 + beyond_w / (high_w - low_w))
    }

    pub fn beyond_limit_j(&self, intervals_ns: &[(i64, i64)]) -> f64 {
        let reach_ns = to_ns(self.spacing_s / 2.0);
        let limit_j = |&(from_ns, until_ns): &(i64, i64)| {
            let near_w =
                self.between(from_ns.saturating_sub(reach_ns), until_ns.saturating_add(reach_ns));
            let limits_w: f64 = near_w.iter().map(|&watts| self.beyond_limit_w(watts)).sum();
            seconds_between(from_ns, until_ns) * limits_w / near_w.len().max(1) as f64
        };
        intervals_ns.iter().map(limit_j).sum()
    }

    /// An offset cancels in a power above idle, but the line's misfit differs from level to level.
    pub fn above_idle_stderr_w(&self, idle_w: f64) -> f64 {
        (SQRT_2 * self.misfit_w).hypot(self.beyond_limit_w(idle_w) / 2.0)
    }

    pub fn above_idle_limit_w(&self, idle_w: f64) -> f64 {
        LEAST_COVERAGE_FACTOR * self.above_idle_stderr_w(idle_w)
    }

    /// The least `u95` of these intervals together, for what it did not see and for its range.
    pub fn limit_j(&self, intervals_ns: &[(i64, i64)]) -> f64 {
        let pairs_w = intervals_ns.iter().flat_map(|it| self.between(it.0, it.1).windows(2));
        let squares = pairs_w.map(|pair| (pair[1] - pair[0]).powi(2)).filter(|it| it.is_finite());
        let unseen_stderr_j = self.blindness.as_ref().map_or(0.0, |blindness| {
            blindness
                .chance_stderr_j(squares.sum())
                .hypot(blindness.beat_limit_j(intervals_ns) / 2.0)
        });
        // Only a recorded sensor's trace knows that its window is longer than its updates.
        let ends_j =
            if self.stream.sensor.is_none() { self.ends_limit_j(intervals_ns) } else { 0.0 };
        LEAST_COVERAGE_FACTOR
            * unseen_stderr_j.hypot(self.beyond_limit_j(intervals_ns).hypot(ends_j) / 2.0)
    }

    /// No reading shows a load that is in step with the sensor, so this is always said.
    pub fn warn_of_blindness(&self, diagnostics: &mut Diagnostics) {
        let (address, period_ms) = (self.stream.address(0), 1e3 * self.spacing_s);
        let hiding = format!(
            "u95 allows for the beats that its readings show, but a load that keeps in step with \
             its updates, every {period_ms:.0} ms, can hide from it altogether"
        );
        match self.seen_share {
            _ if self.blindness.is_none() => {}
            Some(seen) => diagnostics.add(Code::SensorBlind, format!(
                "{address} sees only {:.0}% of the time: {hiding}; measure such a load in bursts, \
                 or with a meter",
                100.0 * seen
            )),
            None => diagnostics.add(Code::SensorBlind, format!(
                "the certificate does not say how much of the time {address} sees: if it is blind \
                 for part of it, {hiding}"
            )),
        }
    }

    pub fn warn_of_readings(&self, from_ns: i64, to_ns: i64, diagnostics: &mut Diagnostics) {
        if let Some(frozen_s) = self.frozen_s {
            diagnostics.add(
                Code::SensorStuck,
                format!(
                    "{} held one value for {frozen_s:.0} s, and may have been stuck",
                    self.stream.address(0)
                ),
            );
        }
        let Some([low_w, high_w]) = self.figures.range_w else { return };
        let (watts, margin_w) = (self.between(from_ns, to_ns), RANGE_MARGIN * (high_w - low_w));
        let outside =
            watts.iter().filter(|&&it| it < low_w - margin_w || it > high_w + margin_w).count()
                as f64;
        if outside > STRAY_SHARE * watts.len() as f64 {
            diagnostics.add(
                Code::OutsideCalibration,
                format!(
                    "{} is outside its certificate's range of {} to {} for {:.0}% \
                 of {:.1} s, and u95 is widened for that",
                    self.stream.address(0),
                    quantity(low_w, "W"),
                    quantity(high_w, "W"),
                    100.0 * outside / watts.len() as f64,
                    seconds_between(from_ns, to_ns)
                ),
            );
        }
    }
}
