//! Writes what a fit found into a certificate: its figures, what it lacks, and the errors left.

use super::channels::Quality;
use crate::analysis::sensor_fit::{Bounded, Fit, Line, Reference, Timing, Update, Updates};
use crate::calibration::{HeldOut, SensorCertificate};
use crate::signal::numbers::quantity;
use crate::signal::{Code, Distribution, Effect, Error, ErrorTerm, Linear, Result, SensorKind};

/// Allowances, as shares: for a change with time and temperature, and for a bend that no level
/// between the ends could show. Neither is measured.
const STABILITY: f64 = 0.005;
const UNSEEN_BEND: f64 = 0.01;

/// A sensor of the same thing as its reference is within these.
const LIKE_GAIN: std::ops::RangeInclusive<f64> = 0.75..=1.33;
const LIKE_OFFSET_SHARE: f64 = 0.15;

const MAX_HELD_OUT_ERROR_PCT: f64 = 1.0;

/// A gain that is less sure than this share is no better than none, and of that no more than the
/// second share may rest on the model of the timing, which no sensor follows exactly.
const MAX_GAIN_U95_SHARE: f64 = 0.1;
const MAX_TIMING_SHARE: f64 = 0.03;

/// RAPL is in part a model of the work, so one load cannot show its error under another, least of
/// all at idle. This is the allowance at no power and at the top of the range, as shares of that top.
const OTHER_WORK_SHARES: [f64; 2] = [0.12, 0.04];

const CALIBRATE: &str = "as `sensor calibrate` does";

/// Refuses a sensor of another part of the machine than the card's rails measure.
pub fn refuse_unlike(kind: Option<SensorKind>, sensor: &str, reference: &str) -> Result<()> {
    let part = match kind {
        Some(kind) if kind.is_of_node() => "the whole node",
        Some(kind) if kind.is_of_cpu() => "the CPUs",
        _ => return Ok(()),
    };
    Err(Error::input(
        format!("{sensor} measures {part}, and {reference} only the card's rails"),
        "use a meter at the wall, or on that part's own rails, as the reference",
    ))
}

/// Refuses a run that does not fix the gain.
pub fn refuse_unfixed(
    line: &Line,
    timing_share: f64,
    [sensor, reference]: [&str; 2],
) -> Result<()> {
    let [low_w, high_w] = line.range_w.map(|watts| quantity(watts, "W"));
    let why = if timing_share > MAX_TIMING_SHARE {
        "the load holds no two levels steady, and the readings in between fit no window closely"
            .to_owned()
    } else if line.gain.u95 < MAX_GAIN_U95_SHARE * line.gain.value {
        return Ok(());
    } else {
        format!("between {low_w} and {high_w} it is {:.2} ± {:.2}", line.gain.value, line.gain.u95)
    };
    Err(Error::input(
        format!("this run does not fix the gain of {sensor} against {reference}: {why}"),
        format!(
            "hold several levels across the range for a few seconds each, {CALIBRATE}; with no \
             --reference, a run's events give the timing alone"
        ),
    )
    .coded(Code::Undetermined))
}

impl SensorCertificate {
    pub(crate) fn add_update_period(&mut self, updates: &Updates) {
        let figures = &mut self.figures;
        (figures.update_period_s, figures.update_period_u95_s) = Bounded::pair(updates.period);
        figures.quantisation_w = updates.quantum_w;
        if updates.is_counter {
            (figures.window_s, figures.window_u95_s) = Bounded::pair(updates.period);
            (figures.seen_share, figures.seen_share_u95) = (Some(1.0), Some(0.0));
        }
    }

    pub(crate) fn add_timing(&mut self, fit: &Fit, updates: &Updates, age: Option<Bounded>) {
        let (figures, lag_s) = (&mut self.figures, fit.timing.lag_s);
        (figures.lag_s, figures.lag_u95_s) = Bounded::pair(fit.lag_s);
        (figures.age_s, figures.age_u95_s) = Bounded::pair(age);
        // Beside a slow charging curve, a window hardly shows and hardly matters.
        let is_charging = lag_s > updates.spacing_s;
        let window = match fit.window_s {
            _ if updates.is_counter => Some(Bounded { value: 0.0, u95: 0.0 }),
            None if is_charging => Some(Bounded {
                value: fit.timing.window_s,
                u95: fit.timing.window_s.max(updates.spacing_s),
            }),
            window => window,
        };
        let lag_u95_s = fit.lag_s.filter(|it| it.value > 0.0).map_or(0.0, |it| it.u95);
        let delay = |(age, window): (Bounded, Bounded)| Bounded {
            value: age.value - lag_s - window.value / 2.0,
            u95: age.u95 + lag_u95_s.hypot(window.u95 / 2.0),
        };
        (figures.delay_s, figures.delay_u95_s) = Bounded::pair(age.zip(window).map(delay));
        if updates.is_counter {
            return;
        }
        (figures.window_s, figures.window_u95_s) = Bounded::pair(fit.window_s);
        figures.likely_window_s = fit.window_s.is_none().then_some(fit.timing.window_s);
        let seen = |window: Bounded| {
            let [low, share, high] = [-window.u95, 0.0, window.u95]
                .map(|by_s| ((window.value + by_s) / updates.spacing_s).min(1.0));
            Bounded { value: share, u95: (share - low).max(high - share) }
        };
        // Where updates go unread, the period is not known, and only a longer window is surely
        // whole.
        let seen = fit
            .window_s
            .map(seen)
            .filter(|it| updates.period.is_some() || it.value - it.u95 >= 1.0);
        let seen = if is_charging { Some(Bounded { value: 1.0, u95: 0.0 }) } else { seen };
        (figures.seen_share, figures.seen_share_u95) = Bounded::pair(seen);
    }

    /// The line, and the errors of a power that it corrects.
    pub(crate) fn add_line(&mut self, line: &Line, quality: Option<&Quality>, duration_s: f64) {
        let (gain, [low_w, high_w], figures) = (line.gain.value, line.range_w, &mut self.figures);
        let (gain_u95, offset_u95_w) =
            quality.map_or((0.0, 0.0), |it| (it.gain_u95, it.offset_u95_w));
        (figures.gain, figures.gain_u95) = Bounded::pair(Some(line.gain.widened(gain * gain_u95)));
        (figures.offset_w, figures.offset_u95_w) =
            Bounded::pair(Some(line.offset_w.widened(gain * offset_u95_w)));
        (figures.nonlinearity_w, figures.nonlinearity_u95_w) = Bounded::pair(line.bend_w);
        (figures.rms_w, figures.range_w) = (Some(line.rms_w), Some(line.range_w));
        figures.misfit_w = Some(line.held_out.misfit_w);
        self.held_out = Some(HeldOut {
            duration_s,
            energy_error_pct: 100.0 * line.held_out.energy_error,
            raw_energy_error_pct: 100.0 * (line.held_out.raw_ratio - 1.0),
            rms_w: line.held_out.rms_w / gain,
            parts: Some(line.held_out.parts),
        });

        let name = |what: &str| format!("certified sensor, {what}");
        let normal = |what: &str, effect, u95: f64| {
            ErrorTerm::measured(name(what), effect, u95 / 1.96, Distribution::Normal)
        };
        let is_assumed = quality.is_some_and(|it| it.is_assumed);
        let basis = if is_assumed { ", assumed within its allowances" } else { "" };
        let of_reference = |what: &str, effect, u95| ErrorTerm {
            checked: quality.is_some_and(|it| it.is_checked),
            ..normal(&format!("{what}{basis}"), effect, u95)
        };
        // The straight line leaves two thirds of a parabola's height at its ends.
        let bend = match line.bend_w {
            Some(bend) => ErrorTerm::within(
                name("nonlinearity"),
                Effect::Offset,
                (bend.value.abs() + bend.u95) * 2.0 / 3.0 / gain,
                true,
            ),
            None => ErrorTerm::within(
                name("nonlinearity within 1% of its range"),
                Effect::Offset,
                UNSEEN_BEND * (high_w - low_w),
                false,
            ),
        };
        self.errors = vec![
            normal("fitted slope", Effect::Gain, line.gain.u95 / gain),
            normal("fitted slope", Effect::Offset, -line.centre_w * line.gain.u95 / gain),
            normal("fitted level", Effect::Offset, line.centre_u95_w / gain),
            of_reference("its reference's gain", Effect::Gain, gain_u95),
            of_reference("its reference's offset", Effect::Offset, offset_u95_w),
            bend,
            normal("misfit", Effect::Offset, 1.96 * line.held_out.misfit_w / gain),
            ErrorTerm::within(
                name("quantisation"),
                Effect::Offset,
                figures.quantisation_w.unwrap_or(0.0) / 2.0 / gain,
                true,
            ),
            ErrorTerm::within(name("stability within 0.5%"), Effect::Gain, STABILITY, false),
        ];
        if self.sensor.kind == Some(SensorKind::Rapl) {
            let [at_idle, at_top] = OTHER_WORK_SHARES;
            let terms = [(Effect::Offset, at_idle * high_w), (Effect::Gain, at_top - at_idle)];
            self.errors.extend(terms.map(|(effect, limit)| {
                ErrorTerm::within(name("allowance for other kinds of work"), effect, limit, false)
            }));
        }
        self.errors.retain(|it| it.standard_uncertainty != 0.0);
        let unknown =
            quality.map_or(vec!["calibration".to_owned()], |it| it.unknown_errors.clone());
        self.unknown_errors =
            unknown.iter().map(|it| format!("the sensor's reference: {it}")).collect();

        let is_card = self.sensor.kind.is_some_and(SensorKind::is_of_gpu);
        self.caveats.extend(match quality {
            Some(it) if it.is_wall() && !self.sensor.kind.is_some_and(SensorKind::is_of_node) => Some(
                "the reference was at the wall, so corrected figures are of the whole machine, \
                 and hold only while the rest of it works as it did then"
                    .to_owned(),
            ),
            Some(it) if it.coverage.complete == Some(false) && is_card => Some(format!(
                "the reference missed {}, which the sensor includes, so corrected figures leave \
                 that out",
                it.coverage.missing.join(" and ")
            )),
            _ if !LIKE_GAIN.contains(&gain)
                || line.offset_w.value.abs() > LIKE_OFFSET_SHARE * high_w =>
            {
                Some(format!(
                    "with a gain of {gain:.3} and an offset of {:.0} W, the sensor and the \
                     reference hardly measure the same thing; corrected figures are of what the \
                     reference measured",
                    line.offset_w.value
                ))
            }
            _ => None,
        });
    }

    /// Holds the fit against the updates that follow those that it saw.
    pub(crate) fn add_held_out(
        &mut self,
        line: Linear,
        timing: Timing,
        reference: &Reference,
        later: &[Update],
    ) {
        let lagged = (timing.lag_s > 0.0).then(|| reference.behind(timing.lag_s));
        let (mut duration_s, mut true_j, mut raw_j) = (0.0, 0.0, 0.0);
        for pair in later.windows(2).filter(|pair| !pair[1].follows_hole) {
            let [from_s, to_s] =
                [pair[0].time_s, pair[1].time_s].map(|it| timing.on_reference_s(it) + timing.lag_s);
            let true_w = lagged.as_deref().unwrap_or(reference).mean_w(from_s, to_s);
            if true_w.is_finite() {
                duration_s += to_s - from_s;
                true_j += true_w * (to_s - from_s);
                raw_j += pair[0].watts.midpoint(pair[1].watts) * (to_s - from_s);
            }
        }
        if duration_s <= 0.0 {
            return;
        }
        let errors_w = later
            .iter()
            .zip(timing.seen_w(reference, later))
            .map(|(it, seen_w)| (line.invert(it.watts) - seen_w).powi(2));
        let squares: Vec<f64> = errors_w.filter(|it| it.is_finite()).collect();
        let error = line.invert(raw_j / duration_s) * duration_s / true_j - 1.0;
        self.held_out = Some(HeldOut {
            duration_s,
            energy_error_pct: 100.0 * error,
            raw_energy_error_pct: 100.0 * (raw_j / true_j - 1.0),
            rms_w: crate::analysis::stats::mean(&squares).sqrt(),
            parts: None,
        });
        self.errors.push(ErrorTerm::within(
            "certified sensor, held-out error",
            Effect::Gain,
            error.abs(),
            true,
        ));
        if 100.0 * error.abs() > MAX_HELD_OUT_ERROR_PCT {
            self.caveats.push(format!(
                "on the part of the run that was held out, the corrected energy was {:+.1}% off",
                100.0 * error
            ));
        }
    }

    /// `updates` is `None` for a table of phases.
    pub(crate) fn name_undetermined(&mut self, updates: Option<&Updates>) {
        let (it, pulses) = (
            &self.figures,
            format!(
                "play pulses of random length, from far below the update period to far above, \
                 {CALIBRATE}"
            ),
        );
        let timed = |remedy: String| {
            if updates.is_some() {
                remedy
            } else {
                "record the readings with their times, under a changing load".to_owned()
            }
        };
        let period = match updates.filter(|it| it.outruns_polls) {
            Some(updates) => format!(
                "read the sensor faster: it changes at least as often as every {:.1} ms",
                1e3 * updates.poll_s
            ),
            None => {
                timed(format!("record for longer, under a load that keeps changing, {CALIBRATE}"))
            }
        };
        let delay = if it.age_s.is_some() {
            pulses.clone()
        } else {
            format!(
                "record the load's events on the sensor's clock, {CALIBRATE}; or give \
                 --same-clock, if the two streams share one"
            )
        };
        let needs_reference = |remedy: &str| {
            if it.gain.is_some() {
                remedy
            } else {
                "record a meter beside the sensor, and name it as the reference"
            }
            .to_owned()
        };
        let remedies = [
            ("update_period_s", it.update_period_s, period.clone()),
            (
                "window_s",
                it.window_s,
                if updates.is_some_and(|it| it.is_counter) {
                    period
                } else {
                    timed(pulses.clone())
                },
            ),
            ("delay_s", it.delay_s, timed(delay)),
            (
                "lag_s",
                it.lag_s,
                timed(format!("play steps that last several seconds, {CALIBRATE}")),
            ),
            ("seen_share", it.seen_share, timed(pulses)),
            ("gain", it.gain, needs_reference("")),
            ("offset_w", it.offset_w, needs_reference("")),
            (
                "nonlinearity_w",
                it.nonlinearity_w,
                needs_reference(&format!("hold steady levels across the range, {CALIBRATE}")),
            ),
            ("quantisation_w", it.quantisation_w, "record more levels".to_owned()),
        ];
        self.undetermined = remedies
            .into_iter()
            .filter(|it| it.1.is_none())
            .map(|(name, _, remedy)| (name.to_owned(), remedy))
            .collect();
    }
}
