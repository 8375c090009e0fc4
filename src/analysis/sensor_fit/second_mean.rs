//! Tells nvidia-smi's mean of a second from a quick reading, in a log with no certificate.

use super::{Update, Updates};
use crate::analysis::sensors::Series;
use crate::calibration::SensorFigures;
use crate::signal::{ErrorKind, FieldName, Result, SensorKind, Summary};

/// NVIDIA states a second, and an RTX 3090 takes 1.1 s. Each with its `u95`.
const WINDOW_S: (f64, f64) = (1.05, 0.1);
const AGE_S: (f64, f64) = (0.53, 0.1);

/// A quick sensor completes a step within the first of these times. Readings that are further apart
/// than the second cannot show whether it did.
const STEP_S: [f64; 2] = [0.15, 0.35];

/// A quick sensor's steepest change is most of the range around it. It is less than this share for a
/// mean of a second, or the second share where a step may fall into two readings that are far apart.
const MAX_STEEPEST_SHARES: [f64; 2] = [0.55, 0.45];

/// A range of a smaller share of its top is no step to judge by.
const MIN_SWING: f64 = 0.1;

/// Whether even the steepest change is part of a longer ramp.
fn only_ramps(updates: &Updates) -> bool {
    let apart = (STEP_S[0] / updates.spacing_s).ceil().max(1.0) as usize;
    let change_w = |span: &[Update]| (span[apart].watts - span[0].watts).abs();
    let spans = updates.list.windows(apart + 1);
    let unbroken = spans.filter(|span| span[1..].iter().all(|it| !it.follows_hole));
    unbroken.max_by(|a, b| change_w(a).total_cmp(&change_w(b))).is_some_and(|steepest| {
        let middle_s = steepest[0].time_s.midpoint(steepest[apart].time_s);
        let around = updates.list.iter().filter(|it| (it.time_s - middle_s).abs() < AGE_S.0);
        let Summary { min, max, .. } = Summary::of(around.map(|it| it.watts));
        max - min > MIN_SWING * max
            && change_w(steepest) < MAX_STEEPEST_SHARES[usize::from(apart == 1)] * (max - min)
    })
}

/// The timing to assume, if this is an imported log of that mean.
pub fn second_mean(series: Series<'_>) -> Result<Option<SensorFigures>> {
    let is_imported = series.source.contents().streams[series.stream].sensor.is_none();
    let name = FieldName::of(&series.about().name);
    let is_cards = series.kind() == Some(SensorKind::Nvml) && !series.is_counter();
    if !is_imported || !is_cards || name.is_quick || series.about().window_s.is_some() {
        return Ok(None);
    }
    let updates = match Updates::read(series) {
        Err(error) if error.kind == ErrorKind::Input => return Ok(None),
        other => other?,
    };
    let is_mean = updates.spacing_s <= STEP_S[1] && (name.is_slow || only_ramps(&updates));
    Ok(is_mean.then(|| SensorFigures {
        window_s: Some(WINDOW_S.0),
        window_u95_s: Some(WINDOW_S.1),
        age_s: Some(AGE_S.0),
        age_u95_s: Some(AGE_S.1),
        seen_share: Some(1.0),
        ..SensorFigures::default()
    }))
}
