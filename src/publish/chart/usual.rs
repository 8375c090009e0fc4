//! The charts that a report and the app both have.

use super::{Axis, Chart, MAX_POINTS, Point, Series, Style, thinned};
use crate::analysis::align::evidence::{Evidence, Landmark, Overlay, Seen};
use crate::analysis::stats::spread;
use crate::model::tables::PredictedPoint;
use crate::publish::circuit_picture::RailPicture;

/// More would cover their line.
const MAX_SYMBOLS: usize = 150;

pub fn noun(evidence: &Evidence) -> &'static str {
    if evidence.overlays.first().is_some_and(|it| it.pattern.is_none()) {
        "kernel start"
    } else {
        "marker"
    }
}

pub fn overlaid(overlay: &Overlay, noun: &str) -> [Chart; 2] {
    let chart = |title: String, series| {
        let chart = Chart::new(
            title,
            Axis::new("time from its start", "s"),
            Axis::new("power", "W"),
            series,
        );
        let end_s = overlay.pattern.as_ref().map(|_| overlay.length_s);
        Chart { rules_x: [0.0].into_iter().chain(end_s).collect(), ..chart }
    };
    let plural = if overlay.count == 1 { "" } else { "s" };
    let average = |hue| Series::new("average", Style::Line, hue, overlay.average.iter().copied());
    let end = |which: usize, name: &str| {
        let (number, samples) = &overlay.ends[which];
        let point = |&at: &[f64; 2]| Point { tag: Some(*number), ..at.into() };
        let style = if samples.len() > MAX_SYMBOLS { Style::Line } else { Style::JoinedSymbols };
        Series::new(name, style, which, samples.iter().map(point))
    };
    [
        chart(format!("{} {noun}{plural} on their average", overlay.count), vec![average(1)])
            .over(&overlay.density),
        chart(
            format!("The first and the last {noun}"),
            vec![average(6), end(0, "first"), end(1, "last")],
        ),
    ]
}

fn over_the_run(
    evidence: &Evidence,
    title: &str,
    y: Axis,
    value: fn(&Landmark) -> Option<f64>,
) -> Option<Chart> {
    let noun = noun(evidence);
    let point = |it: &Landmark, y: f64| Point { tag: Some(it.number), ..[it.start_s, y].into() };
    let labelled = |points: Vec<Point>| {
        let label =
            |it: Point| Point { label: format!("{noun} {}", it.tag.unwrap_or(0) + 1), ..it };
        thinned(points).into_iter().map(label)
    };
    let found: Vec<Point> =
        evidence.landmarks.iter().filter_map(|it| Some(point(it, value(it)?))).collect();
    let floor = found.iter().map(|it| it.at[1]).reduce(f64::min)?;
    let absent = |seen| {
        let landmarks = evidence.landmarks.iter().filter(|it| it.seen == seen);
        labelled(landmarks.map(|it| point(it, floor)).collect())
    };
    let series = vec![
        Series::new("found", Style::Dots, 0, labelled(found)),
        Series::new("not found", Style::Crosses, 0, absent(Seen::Missed)),
        Series::new("not recorded", Style::Symbols, 1, absent(Seen::Lost)),
    ];
    Some(Chart::new(title, Axis::new("time in the run", "s"), y, series))
}

/// After a refusal: the spacing that the events have, beside that of the trace.
pub fn spacings(evidence: &Evidence) -> Option<Chart> {
    let spaced = |starts_s: &[f64], is_tagged: bool| {
        let point = |(number, pair): (usize, &[f64])| Point {
            tag: is_tagged.then_some(number),
            ..[pair[0], pair[1] - pair[0]].into()
        };
        thinned(starts_s.windows(2).enumerate().map(point).collect())
    };
    let expected_s: Vec<f64> = evidence.landmarks.iter().map(|it| it.start_s).collect();
    let series = vec![
        Series::new("in the events", Style::Symbols, 1, spaced(&expected_s, true)),
        Series::new("in the trace", Style::Dots, 0, spaced(&evidence.look_alikes_s, false)),
    ];
    let (title, y) = (
        format!("The spacing of what looks like a {}", noun(evidence)),
        Axis::new("time to the next", "s"),
    );
    let has_any = series.iter().any(|series| !series.points.is_empty());
    has_any.then(|| {
        Chart::new(
            title,
            Axis::new("time in the run", "s"),
            Axis { is_logarithmic: true, ..y },
            series,
        )
    })
}

pub fn correlations(evidence: &Evidence) -> Option<Chart> {
    let y = Axis::new("correlation", "");
    over_the_run(evidence, "Correlation with the average", y, |it| it.correlation)
}

pub fn residuals(evidence: &Evidence) -> Option<Chart> {
    let y = Axis::new("later than the clocks say", "s");
    over_the_run(evidence, "Timing residual", y, |it| it.residual_s)
}

pub fn circuit(picture: &RailPicture) -> [Chart; 4] {
    let RailPicture { name, excerpt, observed_by_estimated: agreement, .. } = picture;
    let (amperes, volts) = (Axis::new("current", "A"), |name| Axis::new(name, "V"));
    let line = |name, points: [[f64; 2]; 2]| vec![Series::new(name, Style::Line, 1, points)];
    let curve = |name, style, column: usize| {
        Series::new(name, style, column - 1, excerpt.iter().map(|row| [row[0], row[column]]))
    };
    let (level, equal) = (
        picture.line.map(|[amperes, _]| [amperes, 0.0]),
        [[agreement.x.start; 2], [agreement.x.end; 2]],
    );
    [
        Chart::new(
            format!("{name}: voltage against current"),
            amperes.clone(),
            volts("voltage"),
            line("circuit", picture.line),
        )
        .over(&picture.volts_by_amperes),
        Chart::new(
            format!("{name}: observed against estimated"),
            volts("estimated"),
            volts("observed"),
            line("equal", equal),
        )
        .over(agreement),
        Chart::new(
            format!("{name}: residuals"),
            amperes,
            volts("estimated less observed"),
            line("zero", level),
        )
        .over(&picture.residual_by_amperes),
        Chart::new(
            format!("{name}: the liveliest interval"),
            Axis::new("time", "s"),
            volts("voltage"),
            vec![curve("observed", Style::Dots, 1), curve("estimated", Style::Line, 2)],
        ),
    ]
}

/// Watts against their reference, which is on the x axis, with the line on which they would agree.
pub fn agreement(
    title: &str,
    axes: [&str; 2],
    name: &str,
    pairs_w: impl Iterator<Item = [f64; 2]>,
) -> Option<Chart> {
    let pairs_w = Vec::from_iter(pairs_w.filter(|pair| pair.iter().all(|it| it.is_finite())));
    let references_w = || pairs_w.iter().map(|pair| pair[0]);
    let range_w = [references_w().reduce(f64::min)?, references_w().reduce(f64::max)?];
    let series = vec![
        Series::new(name, Style::Dots, 1, spread(pairs_w.len(), MAX_POINTS).map(|it| pairs_w[it])),
        Series::new("no error", Style::Line, 0, range_w.map(|it| [it, it])),
    ];
    let [x, y] = axes.map(|name| Axis::new(name, "W"));
    Some(Chart::new(title, x, y, series))
}

/// `rows` says whether the model had seen the points.
pub fn predictions(points: &[PredictedPoint], rows: &str) -> Option<Chart> {
    let pairs_w = points.iter().map(|it| [it.power_w, it.predicted_w]);
    agreement("Measured against predicted", ["measured", "predicted"], rows, pairs_w)
}
