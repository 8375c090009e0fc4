//! One sensor's readings, fitted to the kinds of event that it sees.

use std::f64::consts::SQRT_2;

use serde::Serialize;

use super::kinds::{Kind, Kinds, Place};
use crate::analysis::certify::certified::Certified;
use crate::analysis::event_fit::{Estimate, EventFit, Owner, Reading, Readings, Role, Schedule};
use crate::analysis::sensor_fit::{Update, Updates};
use crate::analysis::sensors::Series;
use crate::analysis::stats::known;
use crate::calibration::SensorFigures;
use crate::signal::numbers::quantity;
use crate::signal::{Code, Diagnostics, ErrorKind, Linear, Result, seconds_between};

/// Fewer brief occurrences cannot show a sensor's response and their own power too.
pub const MIN_BRIEF_OCCURRENCES: usize = 10;

/// Of more kinds, those with the least time share one level.
const MAX_KINDS: usize = 400;

/// Readings count from so many updates before an event, and until so many and this long after it.
const LEAD_RESOLUTIONS: f64 = 4.0;
const TRAIL_RESOLUTIONS: f64 = 4.0;
const TRAIL_S: f64 = 1.0;

/// A power or counter, and how it relates to the events.
#[derive(Clone, Copy)]
pub struct Sensor<'a> {
    /// As it was recorded.
    pub raw: Series<'a>,
    pub certified: Option<&'a Certified>,
    /// Whether it also sees the events that are on other cards than its own.
    pub sees_all: bool,
    pub resolution_s: f64,
    /// The kinds' origin on its clock, and how many of its seconds pass in one of theirs.
    pub origin_ns: i64,
    pub rate: f64,
}

/// How well the events explain one sensor's readings, from the first event to the last.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct EventFitReport {
    /// The sensor's address.
    pub channel: String,
    /// Whether the events do not explain the readings, so that nothing is fitted.
    pub refused: bool,
    /// The updates that were fitted.
    pub readings: usize,
    /// Whether the window is the certificate's, and not found from the run alone.
    pub certified_window: bool,
    /// The time that a reading is the mean of, widened by the blur of the readings' times.
    pub window_s: f64,
    /// Of the window.
    pub window_u95_s: f64,
    /// The time constant of a charging curve; zero if there is none.
    pub lag_s: f64,
    /// From the centroid of what a reading saw to its time, with any offset of the two clocks.
    pub age_s: f64,
    /// Of the age.
    pub age_u95_s: f64,
    /// Of the readings about the fit.
    pub residual_rms_w: Option<f64>,
    /// The share of the readings' variance that the events explain.
    pub explained: Option<f64>,
    /// The energy that the readings show. It is the sum of the next three.
    pub measured_j: Option<f64>,
    /// That of all the events.
    pub events_j: f64,
    /// That of the time between them.
    pub between_j: f64,
    /// What the fit gives to neither.
    pub residual_j: Option<f64>,
}

impl EventFitReport {
    /// In a sentence.
    pub fn words(&self) -> String {
        let [window, age] = [self.window_s, self.age_s].map(|it| quantity(it, "s"));
        let [all, events, between, left] =
            [self.measured_j, Some(self.events_j), Some(self.between_j), self.residual_j]
                .map(|joules| quantity(joules.unwrap_or(f64::NAN), "J"));
        format!(
            "{} readings of {}, with a window of {window} and an age of {age}, leave {} rms. Of \
             {all}, {events} is the events', {between} lies between them, and {left} is left.",
            self.readings,
            self.channel,
            quantity(self.residual_rms_w.unwrap_or(f64::NAN), "W"),
        )
    }
}

pub struct SensorFit<'a> {
    pub sensor: Sensor<'a>,
    pub fit: EventFit,
    /// For each kind that it sees: whose energy that is, and whether it has a level of its own.
    pub owners: Vec<Option<(Owner, bool)>>,
}

/// Where the values seldom change, their times say nothing, and each is held until the next.
fn held(updates: &Updates, spacing_s: f64) -> Vec<Update> {
    let of_pair = |pair: &[Update]| {
        let (first, length_s) = (pair[0], pair[1].time_s - pair[0].time_s);
        let count =
            if pair[1].follows_hole { 1 } else { (length_s / spacing_s).round().max(1.0) as usize };
        (0..count).map(move |it| Update {
            time_s: first.time_s + it as f64 * spacing_s,
            follows_hole: first.follows_hole && it == 0,
            ..first
        })
    };
    let mut list = Vec::from_iter(updates.list.windows(2).flat_map(of_pair));
    list.dedup_by(|later, earlier| {
        later.watts == earlier.watts && later.time_s - earlier.time_s < spacing_s / 2.0
    });
    list
}

impl<'a> Sensor<'a> {
    fn sees(&self, kind: &Kind) -> bool {
        let about = self.raw.source.contents().streams[self.raw.stream].sensor.as_ref();
        let own = about.and_then(|sensor| sensor.device.as_ref());
        self.sees_all || kind.device.as_ref().is_none_or(|device| Some(device) == own)
    }

    /// Whether enough events are too brief for it.
    pub fn needs_fit(&self, kinds: &Kinds) -> bool {
        let brief =
            kinds.list.iter().filter(|kind| self.sees(kind) && kind.is_brief(self.resolution_s));
        brief.map(|kind| kind.intervals_s.len()).sum::<usize>() >= MIN_BRIEF_OCCURRENCES
    }

    fn figures(&self) -> Option<&SensorFigures> {
        self.certified.map(|it| &it.certificate.figures).filter(|_| !self.raw.is_counter())
    }

    fn readings(&self) -> Result<Readings> {
        let figures = self.figures();
        let updates = Updates::with_period(self.raw, figures.and_then(|it| it.update_period_s))?;
        let line =
            self.certified.map_or(Linear { slope: 1.0, offset: 0.0 }, |it| it.correction.line);
        let is_unclear = updates.period.is_none() && !updates.outruns_polls && !updates.is_counter;
        let spacing_s =
            if is_unclear { updates.spacing_s.min(self.resolution_s) } else { updates.spacing_s };
        let sigma = |(value, u95): (f64, f64)| (value, u95 / 2.0);
        let window_s = figures.and_then(|it| it.window_s.zip(it.window_u95_s)).map(sigma);
        let lag_s =
            figures.and_then(|it| Some((it.lag_s?, it.lag_u95_s.unwrap_or(0.0)))).map(sigma);
        let mut readings = Readings {
            spacing_s,
            quantum_w: updates.quantum_w.unwrap_or(0.0),
            age_s: figures.and_then(|it| it.age_s.zip(it.age_u95_s)).map(sigma),
            lag_s: lag_s.filter(|lag| lag.0 > 0.0 || window_s.is_some()),
            window_s,
            timings: Vec::new(),
        };
        let first_s = seconds_between(self.origin_ns, updates.origin_ns);
        let reading = |update: &Update| Reading {
            time_s: (first_s + update.time_s + update.span_s / 2.0) / self.rate,
            watts: line.invert(update.watts),
            width: if updates.is_counter { update.span_s / spacing_s } else { 1.0 },
        };
        let list = if is_unclear { &held(&updates, spacing_s) } else { &updates.list };
        for run in list.chunk_by(|_, next| !next.follows_hole) {
            // The first value was made at some time before it was first read.
            let skipped = usize::from(!updates.is_counter && !updates.outruns_polls);
            let run = Vec::from_iter(run[skipped..].iter().map(reading));
            readings.extend(
                &run,
                updates.period.map(|it| it.value),
                updates.poll_s,
                updates.is_counter,
            );
        }
        Ok(readings)
    }

    /// Each kind's number in the schedule and whether it has that alone, and the numbers' roles.
    fn levels(&self, kinds: &Kinds) -> (Vec<Option<(u32, bool)>>, Vec<Role>) {
        let seen = || kinds.list.iter().enumerate().filter(|it| self.sees(it.1));
        let is_kernel = |kind: &Kind| kind.place != Place::Named && !kind.holds_others;
        let has_brief = |places: &[Place]| {
            seen().any(|(_, it)| {
                places.contains(&it.place) && is_kernel(it) && it.is_brief(self.resolution_s)
            })
        };
        let (has_traced, has_kernels) =
            (has_brief(&[Place::Traced]), has_brief(&[Place::Traced, Place::Call]));
        let role = |kind: &Kind| match kind.place {
            _ if is_kernel(kind) => Role::Kernel,
            Place::Named if has_kernels => Role::Context,
            Place::Call if has_traced => Role::Context,
            _ => Role::Phase,
        };
        let mut by_time = Vec::from_iter(seen());
        by_time.sort_by(|a, b| b.1.total_s.total_cmp(&a.1.total_s));
        let (mut numbers, mut roles) = (vec![None; kinds.list.len()], Vec::new());
        for (place, kind) in by_time {
            let shared = roles.iter().enumerate().skip(MAX_KINDS).find(|it| *it.1 == role(kind));
            let number = shared.map_or(roles.len(), |it| it.0);
            roles.extend((number == roles.len()).then(|| role(kind)));
            numbers[place] = Some((number as u32, number < MAX_KINDS));
        }
        (numbers, roles)
    }

    /// Whether any reading is near an event that the fit is for. Others could only mislead it.
    fn is_near(&self, kinds: &Kinds) -> impl Fn(f64) -> bool {
        let is_wanted = |kind: usize| {
            self.sees(&kinds.list[kind]) && kinds.list[kind].is_wanted(self.resolution_s)
        };
        let (lead_s, trail_s) =
            (LEAD_RESOLUTIONS * self.resolution_s, TRAIL_RESOLUTIONS * self.resolution_s + TRAIL_S);
        let mut near_s = Vec::<[f64; 2]>::new();
        for span in kinds.spans(|kind| is_wanted(kind).then_some(0)) {
            match near_s.last_mut().filter(|last| span.start_s - lead_s <= last[1]) {
                Some(last) => last[1] = last[1].max(span.end_s + trail_s),
                None => near_s.push([span.start_s - lead_s, span.end_s + trail_s]),
            }
        }
        move |time_s| {
            near_s
                .get(near_s.partition_point(|it| it[1] < time_s))
                .is_some_and(|it| it[0] <= time_s)
        }
    }

    /// `None` if it has too few readings of the events.
    pub fn fit(self, kinds: &Kinds) -> Result<Option<SensorFit<'a>>> {
        let mut readings = match self.readings() {
            Err(error) if error.kind == ErrorKind::Input => return Ok(None),
            readings => readings?,
        };
        let is_near = self.is_near(kinds);
        readings.retain(|_, time_s| is_near(time_s));
        let (numbers, roles) = self.levels(kinds);
        let owner = |(number, is_alone): (u32, bool)| match roles[number as usize] {
            Role::Kernel => (Owner::Kernel(number), is_alone),
            _ if is_alone => (Owner::Within(number), true),
            _ => (Owner::Anyone, false),
        };
        let owners = numbers.iter().map(|number| number.map(owner)).collect();
        let spans = kinds.spans(|kind| numbers[kind].map(|it| it.0));
        let schedule = Schedule::new(spans.into_iter(), roles, self.resolution_s);
        Ok(EventFit::new(schedule, readings).map(|fit| SensorFit { sensor: self, fit, owners }))
    }
}

impl SensorFit<'_> {
    /// What its certificate's line may be wrong by, beyond the errors that all powers share.
    pub fn line_stderr_j(&self, estimate: &Estimate) -> f64 {
        self.sensor.certified.map_or(0.0, |Certified { certificate, correction, .. }| {
            let error_w =
                |watts| certificate.misfit_stderr_w().hypot(correction.beyond_limit_w(watts) / 2.0);
            self.fit.line_stderr_j(estimate, error_w)
        })
    }

    pub fn report(&self) -> EventFitReport {
        let (fit, (response, [age_stderr_s, window_stderr_s])) = (&self.fit, self.fit.response());
        let [run_s, all_j, _] = fit.allocate(fit.run_s(), Owner::Anyone);
        let (between_j, residual_j) =
            (fit.allocate(fit.run_s(), Owner::Nobody)[1], fit.residual_mean_w * run_s);
        EventFitReport {
            channel: self.sensor.raw.address(),
            refused: fit.is_refused,
            readings: fit.readings,
            certified_window: self.sensor.figures().is_some_and(|it| it.window_s.is_some()),
            // The readings hardly tell a window from a blur of the same spread.
            window_s: response.window_s.hypot(SQRT_2 * response.blur_s),
            window_u95_s: (1.96 * window_stderr_s).hypot(response.blur_s),
            lag_s: response.lag_s,
            age_s: response.age_s,
            age_u95_s: 1.96 * age_stderr_s,
            residual_rms_w: known(fit.residual_rms_w),
            explained: known(fit.explained),
            measured_j: known(all_j + residual_j),
            events_j: all_j - between_j,
            between_j,
            residual_j: known(residual_j),
        }
    }

    pub fn warn(&self, diagnostics: &mut Diagnostics) {
        let (address, residual) =
            (self.sensor.raw.address(), quantity(self.fit.residual_rms_w, "W"));
        if self.fit.is_refused {
            diagnostics.add(
                Code::Unexplained,
                format!(
                    "the events do not explain the readings of {address}: the best fit leaves \
                     {residual} rms, so those that are too brief to integrate have no energy"
                ),
            );
        } else {
            diagnostics.add(
                Code::Fitted,
                format!(
                    "events too brief for {address} are fitted through its response, which leaves \
                     {residual} rms; a single occurrence's energy is an allocation"
                ),
            );
        }
    }
}
