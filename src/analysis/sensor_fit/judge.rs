//! Refuses a match that chance could give, or that another offset rivals.

use super::search::{Candidate, DECISIVE_SCORE, refusal};
use super::timestamps::Timestamps;
use super::{Reference, Timing, Update};
use crate::analysis::align::MAX_DRIFT;
use crate::analysis::stats::{Plane, mean, median, robust_sigma};
use crate::signal::numbers::quantity;
use crate::signal::{Result, Summary};

/// Fewer independent values than this are a few edges, and under the second, no statistic holds.
const FEW_INDEPENDENT: f64 = 20.0;
const MIN_INDEPENDENT: f64 = 10.0;

/// Of normal values, one in this many carries their correlation.
const VALUES_PER_CARRIER: f64 = 3.0;

/// Two views of one power explain half of each other's variance, or reach the second correlation
/// where their times agree too. A few edges always look alike, and need the third.
const MIN_CORRELATION: f64 = 0.7;
const MIN_CORRELATION_ON_TIME: f64 = 0.5;
const MIN_CORRELATION_OF_FEW: f64 = 0.985;

/// A few edges in noise must still reach this, and what lies beyond so many times the noise must be
/// less than this share of what they explain.
const MIN_CORRELATION_IN_NOISE: f64 = 0.85;
const NOISE_SIGMAS: f64 = 3.0;
const MAX_MISFIT_SHARE: f64 = 0.02;

/// An edge passes this share of the range. Two that lie this share of the recording apart are two
/// events, and chance does not repeat the time between them.
const EDGE_SHARE: f64 = 0.25;
const MIN_EDGES_APART_SHARE: f64 = 0.15;

/// Two readings of one power are within this factor, with no calibration. RAPL's memory
/// domain can read a third high at a light load.
const MAX_LEVEL_FACTOR: f64 = 1.5;

/// An update counts at an end of the reference if that has this share of its window.
const MIN_COVERED_SHARE: f64 = 0.4;

/// A match on a few edges that needs more drift than this has bent the clock to suit.
const MAX_RATE_OF_FEW: f64 = 1.5 * MAX_DRIFT;

/// A known load must explain half of the variance.
const MIN_LOAD_CORRELATION: f64 = 0.7;

/// Offsets closer than this share of a window see much the same, and are no rivals.
const MIN_APART_WINDOWS: f64 = 0.75;

/// Where a ridge is sought between two offsets. Halfway alone may be another period of the load.
const RIDGE_SHARES: [f64; 2] = [0.37, 0.5];

/// Above this, only the offset is in doubt, and the timestamps may choose it. Below, the two may be
/// unrelated loads of one period, so the timestamps must also name the best.
const MIN_CORRELATION_TO_CHOOSE: f64 = 0.95;

/// What the sensor is held against.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// It must show more likeness than two unrelated powers have by chance.
    TwoPowers,
    /// A plain correlation is enough: a card's power is not a copy of its load.
    KnownLoad,
}

#[derive(Debug, Clone, Copy)]
pub struct Verdict {
    pub correlation: f64,
    /// Whether it rests on so few changes that another run of the same load would give it.
    pub is_thin: bool,
    /// Whether other offsets fit as well, and the timestamps chose this one.
    pub rests_on_timestamps: bool,
}

/// What each update should have seen, and what it read.
struct Pairs {
    seen_w: Vec<f64>,
    read_w: Vec<f64>,
}

fn centred(values: &[f64]) -> Vec<f64> {
    let centre = mean(values);
    values.iter().map(|value| value - centre).collect()
}

/// The rank of each change from one value to the next. Equal changes share one.
fn ranked_changes(values: &[f64]) -> Vec<f64> {
    let changes = Vec::from_iter(values.windows(2).map(|pair| pair[1] - pair[0]));
    let mut sorted = changes.clone();
    sorted.sort_by(f64::total_cmp);
    let rank = |change: &f64| {
        sorted.partition_point(|it| it < change) + sorted.partition_point(|it| it <= change)
    };
    changes.iter().map(|change| rank(change) as f64).collect()
}

impl Pairs {
    fn of(seen_w: Vec<f64>, updates: &[Update]) -> Self {
        let known = seen_w.into_iter().zip(updates).filter(|pair| pair.0.is_finite());
        let (seen_w, read_w) = known.map(|(seen_w, update)| (seen_w, update.watts)).unzip();
        Self { seen_w, read_w }
    }

    fn each(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.seen_w.iter().copied().zip(self.read_w.iter().copied())
    }

    fn line(&self) -> Plane<1> {
        Plane::fit(self.each().map(|(seen_w, read_w)| ([seen_w], read_w, 1.0)))
    }

    /// How many independent values the two hold between them (Bartlett), and fewer where a brief
    /// change carries the whole correlation.
    fn independent_values(&self) -> f64 {
        let (one, other) = (centred(&self.seen_w), centred(&self.read_w));
        let product = |values: &[f64], lag: usize| {
            values.iter().zip(&values[lag..]).map(|(a, b)| a * b).sum::<f64>()
        };
        let shared: f64 =
            (1..one.len() / 4).map(|lag| product(&one, lag) * product(&other, lag)).sum();
        let lasting = (1.0 + 2.0 * shared / (product(&one, 0) * product(&other, 0))).max(1.0);
        let sizes = Vec::from_iter(one.iter().zip(&other).map(|(a, b)| (a * b).abs()));
        let carriers = sizes.iter().sum::<f64>().powi(2) / product(&sizes, 0);
        (one.len() as f64).min(VALUES_PER_CARRIER * carriers) / lasting
    }

    fn is_beyond_chance(&self) -> bool {
        let (independent, correlation) = (self.independent_values(), self.line().correlation);
        let score = -independent * (1.0 - correlation * correlation).max(0.0).ln();
        independent >= MIN_INDEPENDENT
            && correlation > 0.0
            && score > DECISIVE_SCORE + 2.0 * independent.ln()
    }

    /// In these, a large edge counts no more than a ripple.
    fn details(&self) -> Self {
        Self { seen_w: ranked_changes(&self.seen_w), read_w: ranked_changes(&self.read_w) }
    }

    /// Whether the edges fit as well as the noise of the steady parts lets them.
    fn fits_within_noise(&self) -> bool {
        let line = self.line();
        let residuals_w = self.each().map(|(seen_w, read_w)| read_w - line.at([seen_w]));
        let centre_w = median(residuals_w.clone());
        let noise_w = NOISE_SIGMAS * robust_sigma(residuals_w.clone().map(|it| it - centre_w));
        let misfit: f64 = residuals_w.map(|it| (it * it - noise_w * noise_w).max(0.0)).sum();
        let explained = line.residual_squares / (line.correlation.powi(-2) - 1.0);
        line.correlation > MIN_CORRELATION_IN_NOISE && misfit < MAX_MISFIT_SHARE * explained
    }

    fn share_two_edges(&self) -> bool {
        let changes = |values: &[f64]| {
            let Summary { min, max, .. } = Summary::of(values.iter().copied());
            Vec::from_iter(values.windows(3).map(|three| (three[2] - three[0]) / (max - min)))
        };
        let (seen, read) = (changes(&self.seen_w), changes(&self.read_w));
        let is_edge =
            |&n: &usize| seen[n] * read[n] > 0.0 && seen[n].abs().min(read[n].abs()) > EDGE_SHARE;
        let edges = Summary::of((0..seen.len()).filter(is_edge).map(|n| n as f64));
        edges.max - edges.min > MIN_EDGES_APART_SHARE * seen.len() as f64
    }

    fn are_level(&self) -> bool {
        (mean(&self.read_w) / mean(&self.seen_w)).ln().abs() < MAX_LEVEL_FACTOR.ln()
    }
}

/// Of offsets that fit as well as the best, puts first the one that the timestamps allow.
pub fn prefer_timestamps(candidates: &mut [Candidate], timestamps: Timestamps) {
    let is_preferred = |it: &Candidate| {
        timestamps.agree_with(it.timing)
            && it.rivals(&candidates[0])
            && it.correlation() > MIN_CORRELATION_TO_CHOOSE
    };
    if let Some(position) = candidates.iter().position(is_preferred) {
        candidates[..=position].rotate_right(1);
    }
}

pub struct Match<'a> {
    pub timing: Timing,
    /// The first is where `timing` came from.
    pub candidates: &'a [Candidate],
    pub reference: &'a Reference,
    /// The updates that it covers, without brief runs of outliers.
    pub usual: &'a [Update],
    /// With those that may be edges of one power alone, and with the next beyond each end.
    pub all: &'a [Update],
    pub spacing_s: f64,
    pub timestamps: Timestamps,
    /// Whether the user vouches for the timestamps.
    pub on_clock: bool,
}

impl Match<'_> {
    /// An offset must not gain by pushing an edge that does not fit just over the end.
    fn up_to_the_ends(&self) -> Pairs {
        let Self { timing, reference, all, .. } = *self;
        let end_s = reference.start_s + reference.length_s() - reference.step_s;
        let clipped = |(update, seen_w): (&Update, f64)| {
            let middle_s = timing.on_reference_s(update.time_s);
            let width_s = update.span_s + timing.window_s;
            let from_s = (middle_s - width_s / 2.0).max(reference.start_s + reference.step_s);
            let to_s = (middle_s + width_s / 2.0).min(end_s);
            if seen_w.is_nan() && to_s - from_s > MIN_COVERED_SHARE * width_s {
                reference.mean_w(from_s, to_s)
            } else {
                seen_w
            }
        };
        Pairs::of(all.iter().zip(timing.seen_w(reference, all)).map(clipped).collect(), all)
    }

    fn is_on_time(&self) -> bool {
        self.timestamps.agree_with(self.timing) || self.timestamps.begin_together(self.timing)
    }

    /// Any two steps look alike, so the rest must agree as well, with no clock bent to suit. Where
    /// noise hides that, it takes a second coincidence.
    fn holds_on_few_edges(&self) -> bool {
        let (pairs, timing) = (self.up_to_the_ends(), self.timing);
        let is_confirmed = pairs.share_two_edges() || (self.is_on_time() && pairs.are_level());
        timing.rate.abs() < MAX_RATE_OF_FEW
            && (pairs.line().correlation > MIN_CORRELATION_OF_FEW
                || (pairs.fits_within_noise() && is_confirmed))
    }

    /// Gives whether it took the timestamps to rule one out.
    fn refuse_rivals(&self, [name, other]: [&str; 2]) -> Result<bool> {
        let fitted = |timing| Candidate::of(timing, self.reference, self.usual);
        let (middle_s, own) =
            (self.usual[self.usual.len() / 2].time_s, fitted(self.candidates[0].timing));
        let mut rests_on_timestamps = false;
        for rival in self.candidates.iter().map(|it| fitted(it.timing)) {
            let apart_s =
                rival.timing.on_reference_s(middle_s) - own.timing.on_reference_s(middle_s);
            // Without a ridge between them they are one broad optimum, which the interval covers.
            let is_ridge = |share: &f64| !fitted(own.timing.later(share * apart_s)).rivals(&own);
            if apart_s.abs() <= MIN_APART_WINDOWS * own.timing.window_s.max(self.spacing_s)
                || !rival.rivals(&own)
                || !RIDGE_SHARES.iter().any(is_ridge)
            {
                continue;
            }
            rests_on_timestamps = self.timestamps.agree_with(own.timing)
                && !self.timestamps.agree_with(rival.timing)
                && own.correlation() > rival.correlation().min(MIN_CORRELATION_TO_CHOOSE);
            if !rests_on_timestamps {
                return Err(refusal(
                    format!(
                        "the offset between {name} and {other} is ambiguous: another, {} away, \
                         fits as well",
                        quantity(apart_s.abs(), "s")
                    ),
                    "make the load uneven, or record a quiet time before and after it in both",
                ));
            }
        }
        Ok(rests_on_timestamps)
    }

    pub fn judge(&self, evidence: Evidence, names: [&str; 2]) -> Result<Verdict> {
        let correlation = Candidate::of(self.timing, self.reference, self.usual).correlation();
        let pairs = Pairs::of(self.timing.seen_w(self.reference, self.usual), self.usual);
        let agrees_in_detail = pairs.details().is_beyond_chance();
        let is_real = match evidence {
            Evidence::KnownLoad => correlation > MIN_LOAD_CORRELATION,
            Evidence::TwoPowers => {
                correlation
                    > if self.is_on_time() { MIN_CORRELATION_ON_TIME } else { MIN_CORRELATION }
                    && (self.on_clock
                        || agrees_in_detail
                        || pairs.is_beyond_chance()
                        || self.holds_on_few_edges())
            }
        };
        if !is_real {
            return Err(refusal(
                format!(
                    "{} and {} do not correlate: the best offset reaches {correlation:.2}, which \
                     chance could give",
                    names[0], names[1]
                ),
                "check that they were recorded together, for 40% of the shorter or more, under a \
                 load that changes",
            ));
        }
        let is_vouched_for = self.on_clock || agrees_in_detail;
        Ok(Verdict {
            correlation,
            is_thin: !is_vouched_for && pairs.independent_values() < FEW_INDEPENDENT,
            rests_on_timestamps: !self.on_clock && self.refuse_rivals(names)?,
        })
    }
}
