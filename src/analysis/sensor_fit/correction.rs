//! A sensor's updates as its certificate corrects them, and the uncertainty that is left.

use super::{Update, Updates};
use crate::analysis::sensors::Series;
use crate::calibration::{SensorCertificate, SensorFigures};
use crate::signal::{
    Block, Channel, Code, Column, Diagnostics, Domain, Linear, Reading, Result, Storage, Stream,
    Summary, seconds_between, to_ns,
};

/// A sensor that sees less of the time than this is partly blind.
const SEES_ALL_FROM: f64 = 0.85;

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
        // A sensor that is read seldom is as blind as one with a short window.
        let of_polls = figures
            .window_s
            .or(figures.update_period_s)
            .map(|it| (it + lag_s) / updates.poll_s)
            .filter(|&it| it < 1.0);
        let seen_share = if updates.is_counter {
            Some(1.0)
        } else {
            figures.seen_share.into_iter().chain(of_polls).reduce(f64::min)
        };
        let mut channel = Channel {
            reading: Reading::Point,
            errors: if is_calibrated { certificate.errors.clone() } else { raw.errors.clone() },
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
            times_ns: rows.iter().map(in_order).collect(),
            watts: rows.iter().map(|it| it.1).collect(),
            line,
            figures,
            spacing_s,
            seen_share,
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
        let uncertainty_s = width_s / 8.0
            + self.figures.age_u95_s.unwrap_or(width_s.min(2.0 * self.spacing_s))
            + self.figures.lag_u95_s.unwrap_or(0.0);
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

    /// The share of the time that it may not see. An unknown window may be any.
    fn blind_share(&self) -> f64 {
        let seen = self.seen_share.unwrap_or(0.0);
        if seen < SEES_ALL_FROM { 1.0 - seen } else { 0.0 }
    }

    /// The standard error that the unseen time leaves, for a load that is not in step with it.
    pub fn blind_stderr_j(&self, intervals_ns: &[(i64, i64)]) -> f64 {
        let steps_w = intervals_ns
            .iter()
            .flat_map(|&(from_ns, to_ns)| self.between(from_ns, to_ns).windows(2));
        let squares: f64 =
            steps_w.map(|pair| (pair[1] - pair[0]).powi(2)).filter(|it| it.is_finite()).sum();
        self.spacing_s * (self.blind_share() * squares / 2.0).sqrt()
    }

    /// No reading shows a load that is in step with the sensor, so this is always said.
    pub fn warn_of_blindness(&self, diagnostics: &mut Diagnostics) {
        let (address, period_ms) = (self.stream.address(0), 1e3 * self.spacing_s);
        let hiding = format!(
            "a load that repeats about every {period_ms:.0} ms, or a whole fraction of that, can \
             hide from it, and u95 does not cover that"
        );
        match self.seen_share {
            _ if self.blind_share() == 0.0 => {}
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
            diagnostics.add(Code::OutsideCalibration, format!(
                "{} is outside its certificate's range of {low_w:.0} to {high_w:.0} W for {:.0}% \
                 of {:.1} s, where u95 may be too small",
                self.stream.address(0),
                100.0 * outside / watts.len() as f64,
                seconds_between(from_ns, to_ns)
            ));
        }
    }
}
