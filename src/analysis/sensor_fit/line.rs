//! Sensor = gain × reference + offset, with outliers set aside, and how far it bends.

use std::collections::BTreeMap;

use super::Bounded;
use super::held_out::CrossCheck;
use super::least_squares::{Equations, GAIN, LAG, LEVEL, Parameters, Row, Spread};
use crate::analysis::stats::{Plane, known, median, robust_sigma, spread};
use crate::signal::{Linear, Summary};

/// An outlier is off by this many standard deviations, and by this share of the range.
const OUTLIER_SIGMAS: f64 = 6.0;
const OUTLIER_SHARE: f64 = 0.02;

/// Steady readings in the middle half of the range that it takes to show a bend.
const MIN_MIDDLE_POINTS: usize = 5;

/// The first line takes every pair of this many points, which bounds its work.
const MAX_PAIRED_POINTS: usize = 300;

/// The scatter counts as at least this share of the range, so that exact readings have finite
/// weights.
const MIN_SIGMA_SHARE: f64 = 2e-4;

/// A step of a larger share of the range is the load's, and no quantum.
const MAX_QUANTUM_SHARE: f64 = 0.1;

/// Phases that span a smaller share of the power are one level and its drift.
const MIN_SPAN_SHARE: f64 = 0.05;

/// A gain of fewer times its own `u95` corrects nothing.
const MIN_GAIN_OVER_U95: f64 = 2.0;

#[derive(Debug, Clone, Copy)]
pub struct Point {
    /// NaN where there is none.
    pub reference_w: f64,
    pub sensor_w: f64,
    /// What an error of timing would do to it; zero where the power is steady.
    pub unsteady_w: f64,
}

#[derive(Debug, Clone)]
pub struct Line {
    pub gain: Bounded,
    pub offset_w: Bounded,
    /// The reference at which the line is best known, and the `u95` of the sensor's value there.
    pub centre_w: f64,
    pub centre_u95_w: f64,
    pub range_w: [f64; 2],
    pub rms_w: f64,
    /// How far the middle of the range lies above the straight line through its ends.
    pub bend_w: Option<Bounded>,
    /// The scatter of a steady reading.
    pub noise_w: f64,
    pub held_out: CrossCheck,
    /// For each point; zero for an outlier, and where there is no reference.
    pub weights: Vec<f64>,
}

/// Theil and Sen's line, from pairs that are far enough apart to show a slope.
fn median_line(points: &[Point]) -> Linear {
    let known: Vec<&Point> = points.iter().filter(|it| it.reference_w.is_finite()).collect();
    let some = || spread(known.len(), MAX_PAIRED_POINTS).map(|number| known[number]);
    let rises = some().flat_map(|a| {
        some().map(move |b| (b.reference_w - a.reference_w, b.sensor_w - a.sensor_w))
    });
    let rises: Vec<(f64, f64)> = rises.filter(|it| it.0 > 0.0).collect();
    let least_w = rises.iter().map(|it| it.0).sum::<f64>() / rises.len() as f64;
    let slope = median(rises.iter().filter(|it| it.0 >= 0.999 * least_w).map(|it| it.1 / it.0));
    Linear { slope, offset: median(known.iter().map(|it| it.sensor_w - slope * it.reference_w)) }
}

/// With them comes the scatter of a steady reading.
fn weights(points: &[Point], line: Linear, quantum_w: f64) -> (Vec<f64>, f64) {
    let known = || points.iter().filter(|it| it.reference_w.is_finite());
    let residual_w = |it: &Point| it.sensor_w - line.apply(it.reference_w);
    let Summary { min, max, .. } = Summary::of(known().map(|it| line.apply(it.reference_w)));
    let calm_w = median(known().map(|it| it.unsteady_w));
    let sigma_w = robust_sigma(known().filter(|it| it.unsteady_w <= calm_w).map(residual_w))
        .max(quantum_w / 12_f64.sqrt())
        .max(MIN_SIGMA_SHARE * (max - min));
    let weight = |it: &Point| {
        let sigma_w = sigma_w.hypot(it.unsteady_w);
        let is_usual =
            residual_w(it).abs() <= (OUTLIER_SIGMAS * sigma_w).max(OUTLIER_SHARE * (max - min));
        if is_usual { sigma_w.powi(-2) } else { 0.0 }
    };
    (points.iter().map(weight).collect(), sigma_w)
}

/// Of too few different values to show a common step: their smallest, unless that is the load's.
fn likely_quantum_w(points: &[Point]) -> f64 {
    let mut values_w: Vec<f64> = points.iter().map(|it| it.sensor_w).collect();
    values_w.sort_by(f64::total_cmp);
    let steps =
        Summary::of(values_w.windows(2).map(|pair| pair[1] - pair[0]).filter(|&it| it > 0.0));
    if steps.min < MAX_QUANTUM_SHARE * steps.sum {
        steps.min
    } else {
        f64::from(values_w.iter().all(|it| it.fract() == 0.0))
    }
}

/// Readings of one value are all rounded the same way, so they count as one. It gives the `u95`
/// that this leaves in the slope, and in the level at `centre_w`.
fn rounding_u95(kept: &[(Point, f64)], centre_w: f64, quantum_w: f64) -> [f64; 2] {
    let mut by_value = BTreeMap::<u64, [f64; 2]>::new();
    let mut totals = [0.0; 2];
    for (point, weight) in kept {
        let (apart_w, sums) =
            (point.reference_w - centre_w, by_value.entry(point.sensor_w.to_bits()).or_default());
        *sums = [sums[0] + weight * apart_w, sums[1] + weight];
        totals = [totals[0] + weight * apart_w * apart_w, totals[1] + weight];
    }
    [0, 1].map(|it| {
        1.96 * quantum_w / 12_f64.sqrt()
            * by_value.values().map(|sums| sums[it].powi(2)).sum::<f64>().sqrt()
            / totals[it]
    })
}

impl Line {
    /// `None` if the points show no slope. They are in order of time.
    pub fn fit(points: &[Point], quantum_w: Option<f64>) -> Option<Self> {
        let quantum_w = quantum_w.unwrap_or_else(|| likely_quantum_w(points));
        let (mut line, mut all_weights, mut noise_w) = (median_line(points), Vec::new(), 0.0);
        for _ in 0..4 {
            (all_weights, noise_w) = weights(points, line, quantum_w);
            let kept = points.iter().zip(&all_weights).filter(|it| *it.1 > 0.0);
            let plane =
                Plane::fit(kept.map(|(it, &weight)| ([it.reference_w], it.sensor_w, weight)));
            line = Linear { slope: known(plane.slopes[0])?, offset: known(plane.constant)? };
        }
        let kept: Vec<(Point, f64)> = points
            .iter()
            .copied()
            .zip(all_weights.iter().copied())
            .filter(|it| it.1 > 0.0)
            .collect();
        let Summary { min, max, .. } = Summary::of(kept.iter().map(|it| it.0.reference_w));
        let centre_w = kept.iter().map(|it| it.1 * it.0.reference_w).sum::<f64>()
            / kept.iter().map(|it| it.1).sum::<f64>();
        let across = |it: &Point| (2.0 * it.reference_w - min - max) / (max - min);
        let rows = |bends: bool| {
            Vec::from_iter(kept.iter().map(|(it, weight)| {
                let mut derivatives = Parameters::zeros();
                (derivatives[GAIN], derivatives[LEVEL]) = (it.reference_w - centre_w, 1.0);
                // No lag is fitted here, so the bend borrows its place.
                derivatives[LAG] = f64::from(bends) * (1.0 - across(it).powi(2));
                Row {
                    derivatives,
                    residual: it.sensor_w - line.apply(it.reference_w),
                    weight: *weight,
                }
            }))
        };
        let (straight, bent) = (rows(false), rows(true));
        let covariance = Spread::of(&straight, Equations::default());
        let is_telling = |(it, weight): &&(Point, f64)| {
            across(it).abs() < 0.5 && it.unsteady_w.powi(2) * weight < 0.5
        };
        let bend_w =
            (kept.iter().filter(is_telling).count() >= MIN_MIDDLE_POINTS).then(|| Bounded {
                value: Equations::of(&bent).solve(0.0)[LAG],
                u95: Spread::of(&bent, Equations::default()).u95(&[(LAG, 1.0)]),
            });
        let [of_slope, of_level_w] = rounding_u95(&kept, centre_w, quantum_w);
        (kept.len() >= 3 && max > min).then(|| Self {
            gain: Bounded {
                value: line.slope,
                u95: covariance.u95(&[(GAIN, 1.0)]).hypot(of_slope),
            },
            offset_w: Bounded {
                value: line.offset,
                u95: covariance
                    .u95(&[(GAIN, -centre_w), (LEVEL, 1.0)])
                    .hypot(of_level_w)
                    .hypot(centre_w * of_slope),
            },
            centre_w,
            centre_u95_w: covariance.u95(&[(LEVEL, 1.0)]).hypot(of_level_w),
            range_w: [min, max],
            rms_w: (straight.iter().map(|it| it.residual.powi(2)).sum::<f64>()
                / straight.len() as f64)
                .sqrt(),
            bend_w,
            noise_w,
            held_out: CrossCheck::of(points, &all_weights, line, [min, max], noise_w),
            weights: all_weights,
        })
    }

    /// Of steady phases, each a reference and a sensor's reading; `None` if they hardly vary or
    /// agree. With it comes the readings' quantum.
    pub fn of_phases(phases: &[(f64, f64)]) -> Option<(Self, Option<f64>)> {
        let point = |&(reference_w, sensor_w): &(f64, f64)| Point {
            reference_w,
            sensor_w,
            unsteady_w: 0.0,
        };
        let quantum_w = super::updates::quantum(phases.iter().map(|it| it.1));
        let mut line = Self::fit(&Vec::from_iter(phases.iter().map(point)), quantum_w)?;
        let kept = Vec::from_iter(
            phases
                .iter()
                .zip(&line.weights)
                .filter(|it| *it.1 > 0.0)
                .map(|(phase, _)| ([phase.0], phase.1, 1.0)),
        );
        let is_telling = 3 * kept.len() > 2 * phases.len()
            && line.range_w[1] - line.range_w[0] > MIN_SPAN_SHARE * line.range_w[1];
        // If the scatter is the reference's, the true slope is steeper by up to this.
        line.widen(Plane::fit(kept).correlation.powi(-2) - 1.0);
        (is_telling && line.gain.value > MIN_GAIN_OVER_U95 * line.gain.u95)
            .then_some((line, quantum_w))
    }

    /// For a slope that may be off by this share besides.
    pub fn widen(&mut self, share: f64) {
        let u95 = self.gain.value * share;
        (self.gain, self.offset_w) =
            (self.gain.widened(u95), self.offset_w.widened(u95 * self.centre_w));
    }

    /// With the two powers exchanged.
    #[must_use]
    pub fn inverse(&self) -> Self {
        let (line, gain) = (self.linear(), self.gain.value);
        let (gain_u95, centre_u95_w) = (self.gain.u95 / (gain * gain), self.centre_u95_w / gain);
        Self {
            gain: Bounded { value: gain.recip(), u95: gain_u95 },
            offset_w: Bounded {
                value: line.invert(0.0),
                u95: centre_u95_w.hypot(line.apply(self.centre_w) * gain_u95),
            },
            centre_w: line.apply(self.centre_w),
            centre_u95_w,
            range_w: self.range_w.map(|it| line.apply(it)),
            rms_w: self.rms_w / gain,
            bend_w: self.bend_w.map(|it| Bounded { value: -it.value / gain, u95: it.u95 / gain }),
            noise_w: self.noise_w / gain,
            held_out: self.held_out.inverse(gain),
            weights: self.weights.clone(),
        }
    }

    pub fn linear(&self) -> Linear {
        Linear { slope: self.gain.value, offset: self.offset_w.value }
    }
}
