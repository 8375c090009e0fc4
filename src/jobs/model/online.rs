use std::path::PathBuf;
use std::time::Instant;

use serde::Serialize;

use super::PredictedPoint;
use crate::analysis::certify::certified::Certified;
use crate::analysis::sensors::Series;
use crate::analysis::stats::{known, mean, spread};
use crate::jobs::Analyze;
use crate::model::tables::estimator::{Estimator, USUAL_READINGS};
use crate::model::tables::slices::{self, Slices};
use crate::signal::{
    ClockSyncs, Code, Control, Diagnostics, Error, Result, Source, seconds_between,
};
use crate::store::Capture;

/// The sizes of the first fit that are compared.
const SAMPLE_SIZES: [usize; 6] = [25, 50, 100, 200, 400, 800];

/// The fine slices are judged over this many, from the end.
const MAX_FINE_SLICES: usize = 100_000;

/// What [`model_online`] replays.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelOnline {
    /// A capture with a card's counters and its own power.
    pub capture: PathBuf,
    /// As in [`Analyze`].
    pub certificates: Vec<PathBuf>,
    /// The sensor's readings that the first fit waits for.
    pub readings: usize,
    /// The slices in which the estimates are held against an instrument.
    pub slice_s: f64,
}

impl ModelOnline {
    /// A hundred readings, and slices of 20 ms.
    pub fn new(capture: impl Into<PathBuf>) -> Self {
        Self {
            capture: capture.into(),
            certificates: Vec::new(),
            readings: USUAL_READINGS,
            slice_s: 0.02,
        }
    }
}

/// The error of a model that was fitted once.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SampleSize {
    /// The readings that it learned from.
    pub readings: usize,
    /// Against the instrument in all later slices, or with none against the sensor's later
    /// readings.
    pub mape_pct: f64,
}

/// How the online model does on a capture. Every error is of a time that it had not yet seen.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct OnlineReport {
    /// The mean error against the instrument, in slices.
    pub mape_pct: Option<f64>,
    /// Their length.
    pub slice_s: f64,
    /// The same for single samples of the counters, with the instrument's noise in it.
    pub mape_sample_pct: Option<f64>,
    /// That of the raw sensor in the same slices.
    pub mape_sensor_pct: Option<f64>,
    /// The mean error against the sensor's later readings.
    pub mape_readings_pct: Option<f64>,
    /// The instrument's own `u95`.
    pub reference_u95_pct: Option<f64>,
    /// Estimates a second.
    pub rate_hz: f64,
    /// The time that estimating took, as a share of the recording's.
    pub cpu_share: f64,
    /// The times of the first fit and each refit, from the first event.
    pub fits_s: Vec<f64>,
    /// The error against the number of readings.
    pub sample_sizes: Vec<SampleSize>,
    /// Whether the capture is simulated.
    pub simulated: bool,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
    #[doc(hidden)]
    #[serde(skip)]
    pub points: Vec<PredictedPoint>,
}

/// A stream's rows, a block at a time.
struct Cursor {
    stream: usize,
    next_block: usize,
    next_row: usize,
    times_ns: Vec<i64>,
    columns: Vec<Vec<f64>>,
}

impl Cursor {
    fn peek_ns(&mut self, capture: &Capture) -> Result<Option<i64>> {
        while self.next_row == self.times_ns.len()
            && self.next_block < capture.block_count(self.stream)
        {
            let block = capture.read_block(self.stream, self.next_block)?;
            let scales = &capture.contents().streams[self.stream].segments[0].scales;
            self.columns = block
                .columns
                .iter()
                .zip(scales)
                .map(|(column, scale)| column.scaled(scale))
                .collect();
            (self.times_ns, self.next_row, self.next_block) =
                (block.times_ns, 0, self.next_block + 1);
        }
        Ok(self.times_ns.get(self.next_row).copied())
    }
}

/// Gives an estimator the capture's rows in order of time, and `each` its estimates, with their
/// intervals on the events' clock. It returns the seconds that this took, without the reading.
pub(in crate::jobs) fn replay(
    capture: &Capture,
    estimator: &mut Estimator,
    mut each: impl FnMut(i64, i64, f64),
    control: &Control,
) -> Result<f64> {
    let cursor = |stream| Cursor {
        stream,
        next_block: 0,
        next_row: 0,
        times_ns: Vec::new(),
        columns: Vec::new(),
    };
    let (mut cursors, mut last_ns, mut spent_s) =
        (Vec::from_iter(estimator.streams().into_iter().map(cursor)), None, 0.0);
    let syncs = capture.contents().syncs_to(estimator.counters).unwrap_or(ClockSyncs(&[]));
    let mut estimates = Vec::new();
    loop {
        control.proceed("estimating")?;
        let mut ends_ns = Vec::new();
        for cursor in &mut cursors {
            ends_ns.extend(cursor.peek_ns(capture)?.and(cursor.times_ns.last()));
        }
        let (Some(until_ns), started) = (ends_ns.into_iter().min(), Instant::now()) else {
            return Ok(spent_s);
        };
        let due = |it: &&mut Cursor| {
            it.times_ns.get(it.next_row).is_some_and(|&time_ns: &i64| time_ns <= until_ns)
        };
        while let Some(it) =
            cursors.iter_mut().filter(due).min_by_key(|it| it.times_ns[it.next_row])
        {
            let time_ns = it.times_ns[it.next_row];
            let watts =
                estimator.row(it.stream, time_ns, |channel| it.columns[channel][it.next_row]);
            estimates.extend((it.stream == estimator.counters).then_some((time_ns, watts)));
            it.next_row += 1;
        }
        spent_s += started.elapsed().as_secs_f64();
        for (time_ns, watts) in estimates.drain(..).map(|it| (syncs.to_device_ns(it.0), it.1)) {
            last_ns
                .replace(time_ns)
                .zip(watts)
                .into_iter()
                .for_each(|(from_ns, watts)| each(from_ns, time_ns, watts));
        }
    }
}

fn mape_pct(estimates_w: &[f64], reference_w: &[f64]) -> Option<f64> {
    let errors = estimates_w
        .iter()
        .zip(reference_w)
        .map(|(estimate_w, true_w)| 100.0 * (estimate_w / true_w - 1.0).abs());
    known(mean(&Vec::from_iter(errors.filter(|it| it.is_finite()))))
}

/// Learns a card's power from its own sensor as a recording goes by, as `monitor` does with
/// `online`, and holds the estimates against the recording's instrument if it has one.
pub fn model_online(request: &ModelOnline, control: &Control) -> Result<OnlineReport> {
    if request.readings < 10 {
        return Err(Error::input(
            format!("{} readings are too few to learn from", request.readings),
            "give 10 or more",
        ));
    }
    let mut capture = Capture::open(&request.capture)?;
    let (mut diagnostics, streams) = (capture.diagnostics(), capture.contents().streams.clone());
    let certified = Certified::all(&mut capture, &request.certificates, &mut diagnostics)?;
    let certificates = Vec::from_iter(certified.iter().map(|it| it.certificate.clone()));
    let mut estimator =
        Estimator::new(&streams, &certificates, request.readings, true, &mut diagnostics)?;
    let (events, [first_ns, last_ns]) = (capture.events()?, capture.extent_ns(estimator.counters)?);
    let mut samples = 0;
    capture.for_each_info(estimator.counters, 0, &mut |info| samples += info.rows)?;
    let (length_s, coarse) =
        (seconds_between(first_ns, last_ns), Slices::over(&events, request.slice_s)?);
    let (sample_s, run_s) =
        (length_s / (samples - 1).max(1) as f64, coarse.length_s * coarse.count as f64);
    let count = MAX_FINE_SLICES.min((run_s / sample_s) as usize);
    let fine = Slices {
        from_ns: coarse.from_ns + crate::signal::to_ns(run_s - count as f64 * sample_s),
        length_s: sample_s,
        count,
    };
    let (mut sums, mut fine_sums) = (coarse.sums(), fine.sums());
    let spent_s = replay(
        &capture,
        &mut estimator,
        |from_ns, to_ns, watts| {
            [&mut sums, &mut fine_sums].into_iter().for_each(|it| it.add(from_ns, to_ns, watts))
        },
        control,
    )?;
    if estimator.learner.fits_s.is_empty() {
        let cause = format!(
            "the sensor has fewer than {} updates while every counter is read",
            request.readings
        );
        return Err(Error::input(
            cause,
            "record for longer, with counters that fit in one pass; or lower --readings",
        ));
    }
    let has_instrument = streams.iter().any(|it| it.sensor.is_none());
    let reference = has_instrument
        .then(|| {
            slices::reference(
                &capture,
                &Analyze::new(&request.capture),
                &certified,
                &[coarse, fine],
                &mut diagnostics,
                control,
            )
        })
        .transpose()?;
    let reference = reference
        .filter(|it| !it.is_sensor && !it.quality.is_wall() && it.resolution_s <= request.slice_s);
    if reference.is_none() {
        diagnostics.add(
            Code::NotValidated,
            "no fast instrument measured the card, so the estimates are held only against the \
             sensor that they learned from",
        );
    }
    let reference_w = |slices: usize| {
        reference
            .as_ref()
            .filter(|it| slices == 0 || it.resolution_s <= sample_s)
            .map_or(&[][..], |it| &it.powers_w[slices])
    };
    let against_readings =
        |it: &Estimator| known(100.0 * it.learner.unseen.0 / it.learner.unseen.1 as f64);
    let mut sample_sizes = Vec::new();
    for readings in SAMPLE_SIZES {
        let (mut once, mut sums) = (
            Estimator::new(&streams, &certificates, readings, false, &mut Diagnostics::default())?,
            coarse.sums(),
        );
        replay(
            &capture,
            &mut once,
            |from_ns, to_ns, watts| sums.add(from_ns, to_ns, watts),
            control,
        )?;
        let Some(mape_pct) = mape_pct(&sums.means(), reference_w(0))
            .or(against_readings(&once).filter(|_| reference.is_none()))
        else {
            break;
        };
        sample_sizes.push(SampleSize { readings, mape_pct });
    }
    let (estimates_w, sensor_w) = (
        sums.means(),
        coarse.means(Series {
            source: &capture,
            stream: estimator.sensor.0,
            channel: estimator.sensor.1,
        })?,
    );
    let later_sensor_w = Vec::from_iter(
        sensor_w.iter().zip(&estimates_w).map(|(sensor_w, estimate_w)| sensor_w + 0.0 * estimate_w),
    );
    let mean_w = mean(&Vec::from_iter(estimates_w.iter().copied().filter(|it| it.is_finite())));
    let origin_s = seconds_between(
        coarse.from_ns,
        capture
            .contents()
            .syncs_to(estimator.counters)
            .unwrap_or(ClockSyncs(&[]))
            .to_device_ns(estimator.origin_ns()),
    );
    let point = |slice: usize| PredictedPoint {
        time_s: slice as f64 * coarse.length_s,
        power_w: reference_w(0).get(slice).copied().unwrap_or(f64::NAN),
        predicted_w: estimates_w[slice],
        sensor_w: sensor_w[slice],
    };
    Ok(OnlineReport {
        mape_pct: mape_pct(&estimates_w, reference_w(0)),
        slice_s: request.slice_s,
        mape_sample_pct: mape_pct(&fine_sums.means(), reference_w(1)),
        mape_sensor_pct: mape_pct(&later_sensor_w, reference_w(0)),
        mape_readings_pct: against_readings(&estimator),
        reference_u95_pct: reference
            .as_ref()
            .map(|it| 100.0 * it.quality.gain_u95.hypot(it.quality.offset_u95_w / mean_w)),
        rate_hz: sample_s.recip(),
        cpu_share: spent_s / length_s,
        fits_s: estimator.learner.fits_s.iter().map(|it| origin_s + it).collect(),
        sample_sizes,
        simulated: capture.contents().simulated,
        warnings: diagnostics.warnings(),
        diagnostics,
        points: spread(coarse.count, crate::model::tables::MAX_POINTS).map(point).collect(),
    })
}
