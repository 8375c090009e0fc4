//! Slides a two-level template along a whole trace and lists where they correlate.

use std::collections::VecDeque;
use std::ops::Range;

use super::Search;
use crate::analysis::parallel::along;
use crate::analysis::trace::Trace;
use crate::signal::Result;

/// An interval's sums stay in the processor's cache. After each round, time that was not recorded is
/// passed over.
const INTERVAL_BINS: usize = 1 << 13;
const ROUND_BINS: usize = 1 << 20;

/// Correlations this close do not tell a peak from its echo.
const NEAR_TIE: f64 = 0.05;

/// Echoes lie within this share of the template's length, beyond which too little overlaps.
const ECHO_SHARE: f64 = 0.6;

/// Memory holds this many peaks for each landmark, and so many more for a run that has few.
const PEAKS_PER_LANDMARK: usize = 16;
const SPARE_PEAKS: usize = 1000;

/// A peak under this share of the usual height is noise. One that is plainly above the noise needs
/// only the second, since kernels differ that much in power.
const MIN_HEIGHT_SHARE: f64 = 0.1;
const MIN_PLAIN_HEIGHT_SHARE: f64 = 0.01;

/// Noise never reaches this many of its standard deviations. A card's own ripples do, and could
/// match up to this many landmarks by chance.
const PLAIN_SIGMAS: f64 = 10.0;
const FEW_LANDMARKS: usize = 5;

/// Every trace counts as having this much noise, so that rounding in one that has none does not
/// pass for a shape.
const NOISE_FLOOR_SHARE: f64 = 1e-4;
const NOISE_FLOOR_W: f64 = 1e-6;

/// Equal bins, of which some runs are high.
#[derive(Debug)]
pub struct BinaryTemplate {
    pub bin_s: f64,
    pub bins: usize,
    pub high: Vec<Range<usize>>,
    /// The bin at whose start the landmark starts.
    pub origin: usize,
    pub min_correlation: f64,
}

/// A place where the trace resembles the template.
#[derive(Debug, Clone, Copy)]
pub struct Peak {
    pub time_s: f64,
    pub correlation: f64,
    height_w: f64,
}

#[derive(Debug)]
pub struct Candidates {
    pub upright: Vec<Peak>,
    /// Where it resembles the template upside down.
    pub inverted: Vec<Peak>,
    /// The times at which a landmark could have been seen, in order.
    pub visible_s: Vec<Range<f64>>,
}

/// Collects peaks in order of time, in bounded memory.
///
/// A pattern also correlates, less well, a few chips from its place. Such echoes are dropped.
/// A near tie is kept, since a kernel that continues the pattern makes one.
struct Peaks {
    expected: usize,
    echo_s: f64,
    /// A peak this tall is no noise, however much taller the others are.
    plain_w: f64,
    /// Each with whether it is an echo.
    recent: VecDeque<(Peak, bool)>,
    kept: Vec<Peak>,
}

impl Peaks {
    fn add(&mut self, peak: Peak) {
        while let Some((old, is_echo)) =
            self.recent.pop_front_if(|(old, _)| peak.time_s - old.time_s > self.echo_s)
        {
            self.kept.extend((!is_echo).then_some(old));
        }
        let mut is_echo = false;
        for (near, near_is_echo) in &mut self.recent {
            is_echo |= peak.correlation < near.correlation - NEAR_TIE;
            *near_is_echo |= near.correlation < peak.correlation - NEAR_TIE;
        }
        self.recent.push_back((peak, is_echo));
        if self.kept.len() > 2 * self.limit() {
            self.keep_tallest();
        }
    }

    fn limit(&self) -> usize {
        PEAKS_PER_LANDMARK * self.expected + SPARE_PEAKS
    }

    fn keep_tallest(&mut self) {
        self.kept.sort_by(|a, b| b.height_w.total_cmp(&a.height_w));
        self.kept.truncate(self.limit());
    }

    fn finish(mut self) -> Vec<Peak> {
        self.kept.extend(self.recent.iter().filter(|(_, is_echo)| !is_echo).map(|(peak, _)| peak));
        self.keep_tallest();
        // Noise correlates now and then, but never with the height of the real thing.
        let usual = self.kept.get((self.expected / 2).min(self.kept.len() / 8));
        let min_height_w = usual.map_or(0.0, |peak| {
            self.plain_w
                .min(MIN_HEIGHT_SHARE * peak.height_w)
                .max(MIN_PLAIN_HEIGHT_SHARE * peak.height_w)
        });
        self.kept.retain(|peak| peak.height_w > min_height_w);
        self.kept.sort_by(|a, b| a.time_s.total_cmp(&b.time_s));
        self.kept
    }
}

/// How the trace and the template vary together at each position; NaN where a gap is touched.
struct Likeness {
    products: Vec<f64>,
    /// The square of the product that a perfect match would have.
    limits: Vec<f64>,
    template_squares: f64,
}

impl Likeness {
    fn new(means_w: &[f64], template: &BinaryTemplate) -> Self {
        // Sums from a level near the data keep their digits.
        let level_w = means_w.iter().copied().find(|watts| watts.is_finite()).unwrap_or(0.0);
        let [mut sums, mut squares] = [(); 2].map(|()| vec![0.0; means_w.len() + 1]);
        let (mut running, mut gaps) = ([0.0; 2], Vec::new());
        for (bin, (sum, square)) in sums[1..].iter_mut().zip(&mut squares[1..]).enumerate() {
            match means_w[bin] - level_w {
                value if value.is_nan() => gaps.push(bin),
                value => running = [running[0] + value, running[1] + value * value],
            }
            [*sum, *square] = running;
        }
        let (bins, high_bins) =
            (template.bins as f64, template.high.iter().map(Range::len).sum::<usize>() as f64);
        let (all, template_squares) = (0..template.bins, high_bins * (bins - high_bins) / bins);
        let mut products = Vec::from_iter(over(&sums, &all).map(|sum| -sum * (high_bins / bins)));
        for run in &template.high {
            products.iter_mut().zip(over(&sums, run)).for_each(|(product, sum)| *product += sum);
        }
        let mut spoilt = 0;
        for gap in gaps {
            let end = products.len().min(gap + 1);
            products[spoilt.max((gap + 1).saturating_sub(template.bins))..end].fill(f64::NAN);
            spoilt = end;
        }
        let floor = bins * (NOISE_FLOOR_SHARE * level_w.abs() + NOISE_FLOOR_W).powi(2);
        let limit = |(sum, squares): (f64, f64)| {
            ((squares - sum * sum * bins.recip()).max(0.0) + floor) * template_squares
        };
        let limits = over(&sums, &all).zip(over(&squares, &all)).map(limit).collect();
        Self { products, limits, template_squares }
    }

    /// Most positions fail this test, which takes no root.
    fn reaches(&self, position: usize, correlation: f64) -> bool {
        self.products[position].powi(2) >= correlation.powi(2) * self.limits[position]
    }

    fn correlation(&self, position: usize) -> f64 {
        self.products[position] / self.limits[position].sqrt()
    }

    /// Of the high bins over the others.
    fn height_w(&self, position: usize) -> f64 {
        self.products[position] / self.template_squares
    }
}

/// The sum over these bins of the template at each position, from running sums.
fn over<'a>(running: &'a [f64], bins: &Range<usize>) -> impl Iterator<Item = f64> + 'a {
    running[bins.end..].iter().zip(&running[bins.start..]).map(|(end, start)| end - start)
}

/// What one interval of the trace shows.
#[derive(Default)]
struct Interval {
    /// Each with whether it is upright.
    peaks: Vec<(Peak, bool)>,
    visible_s: Vec<Range<f64>>,
}

fn scan_interval(
    trace: &Trace<'_>,
    template: &BinaryTemplate,
    from_s: f64,
    positions: usize,
) -> Result<Interval> {
    let means_w = trace.bin_means_w(from_s, template.bin_s, positions + template.bins + 1)?;
    let (likeness, mut interval) = (Likeness::new(&means_w, template), Interval::default());
    let time_s =
        |position: usize| from_s + (position + 1 + template.origin) as f64 * template.bin_s;
    let mut first = 0;
    for visible in likeness.products[1..=positions].split(|product| product.is_nan()) {
        if !visible.is_empty() {
            interval.visible_s.push(time_s(first)..time_s(first + visible.len() - 1));
        }
        first += visible.len() + 1;
    }
    for position in (0..positions).filter(|it| likeness.reaches(it + 1, template.min_correlation)) {
        let trio = [0, 1, 2].map(|n| likeness.correlation(position + n));
        let (time_s, correlation) = (time_s(position), trio[1]);
        let height_w = likeness.height_w(position + 1);
        let [before, top, after] = [0, 1, 2].map(|n| trio[n] * correlation.signum());
        if top > before && top >= after {
            let time_s =
                time_s + template.bin_s * 0.5 * (before - after) / (before - 2.0 * top + after);
            let peak = Peak { time_s, correlation: top, height_w: height_w.abs() };
            interval.peaks.push((peak, correlation > 0.0));
        }
    }
    Ok(interval)
}

/// `expected` is the number of landmarks, which bounds how many look-alikes are kept.
pub fn scan(search: &Search<'_>, template: &BinaryTemplate, expected: usize) -> Result<Candidates> {
    let trace = search.trace;
    let echo_s = ECHO_SHARE * template.bins as f64 * template.bin_s;
    let plain_w =
        if expected > FEW_LANDMARKS { PLAIN_SIGMAS * trace.noise_w } else { f64::INFINITY };
    let [mut upright, mut inverted] = [(); 2].map(|()| Peaks {
        expected,
        echo_s,
        plain_w,
        recent: VecDeque::new(),
        kept: Vec::new(),
    });
    let mut visible_s: Vec<Range<f64>> = Vec::new();
    let mut from_s = trace.start_s;
    while from_s < trace.end_s {
        let done = (from_s - trace.start_s) / (trace.end_s - trace.start_s);
        search.control.step("aligning", (done * 1000.0) as usize, 1000)?;
        let positions = ROUND_BINS.min(((trace.end_s - from_s) / template.bin_s) as usize + 1);
        let firsts = Vec::from_iter((0..positions).step_by(INTERVAL_BINS));
        let intervals = along(&firsts, "aligning", &search.control.quiet(), |&first| {
            let start_s = from_s + first as f64 * template.bin_s;
            scan_interval(trace, template, start_s, INTERVAL_BINS.min(positions - first))
        })?;
        for interval in intervals {
            for (peak, is_upright) in interval.peaks {
                if is_upright { upright.add(peak) } else { inverted.add(peak) }
            }
            for more_s in interval.visible_s {
                match visible_s.last_mut().filter(|it| more_s.start - it.end < 1.5 * template.bin_s)
                {
                    Some(visible) => visible.end = more_s.end,
                    None => visible_s.push(more_s),
                }
            }
        }
        from_s = trace.next_recorded_s(from_s + positions as f64 * template.bin_s, echo_s)?;
    }
    Ok(Candidates { upright: upright.finish(), inverted: inverted.finish(), visible_s })
}
