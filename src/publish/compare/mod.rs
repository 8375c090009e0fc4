//! The change of each energy between two runs.

mod side;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use self::side::{Energy, Side};
use crate::analysis::energy::Method;
use crate::analysis::pipeline::analyze::Analyze;
use crate::analysis::stats::known;
use crate::signal::{Code, Control, Diagnostic, Diagnostics, Error, Result, Uncertainty};

/// Which runs [`compare`] compares.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Compare {
    /// The baseline, and how it is analysed.
    pub before: Analyze,
    /// The run to judge.
    pub after: Analyze,
    /// A significant rise of more than this many percent fails the comparison.
    pub threshold_pct: Option<f64>,
    /// Whether the energy above idle is judged, and not the whole.
    pub above_idle: bool,
    /// Whether to take no error for shared, as after moving the clamps.
    pub independent: bool,
}

impl Compare {
    /// These two captures, with no threshold.
    pub fn new(before: impl Into<PathBuf>, after: impl Into<PathBuf>) -> Self {
        Self { before: Analyze::new(before), after: Analyze::new(after), ..Self::default() }
    }
}

/// What a comparison finds for one energy.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Verdict {
    /// The interval includes no change.
    Unchanged,
    /// It fell significantly.
    Lower,
    /// It rose significantly.
    Higher,
    /// It rose by more than the threshold, and is significant among so many comparisons.
    Regression,
    /// Only the baseline has it.
    Missing,
    /// Only the later run has it.
    New,
    /// One of the runs gives no energy or no interval for it.
    NoResult,
}

impl Verdict {
    /// In words.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unchanged => "no significant change",
            Self::Lower => "lower",
            Self::Higher => "higher",
            Self::Regression => "REGRESSION",
            Self::Missing => "MISSING",
            Self::New => "new",
            Self::NoResult => "NO RESULT",
        }
    }
}

/// One kernel, region or command in both runs.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// Its name.
    pub name: String,
    /// `call`, `named`, `traced` or `command`.
    pub kind: &'static str,
    /// For a monitored command, the total or channel.
    pub channel: Option<String>,
    /// The loops that both energies are for: the baseline's.
    pub loops: Option<u64>,
    /// How often it ran in the baseline. The energies are those of one call or occurrence.
    pub before_calls: Option<u64>,
    /// How often it ran in the later run.
    pub after_calls: Option<u64>,
    /// The baseline's energy.
    pub before_j: Option<f64>,
    /// The later run's.
    pub after_j: Option<f64>,
    /// From the one to the other.
    pub change_pct: Option<f64>,
    /// Its 95% interval's half-width, in which shared errors cancel.
    pub u95_pct: Option<f64>,
    /// That of the duration.
    pub duration_change_pct: Option<f64>,
    /// Whether the interval excludes zero.
    pub significant: Option<bool>,
    /// The finding.
    pub verdict: Verdict,
}

/// The result of [`compare`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// Whether either run is simulated.
    pub simulated: bool,
    /// What both runs' power includes.
    pub covers: String,
    /// Whether the energies are those above idle.
    pub above_idle: bool,
    /// As it was asked for.
    pub threshold_pct: Option<f64>,
    /// With a threshold: whether every energy of the baseline was compared, and none regressed.
    pub passed: Option<bool>,
    /// The errors that were taken to be the same in both runs.
    pub shared_errors: Vec<String>,
    /// In the baseline's order, and then the new ones.
    pub kernels: Vec<Change>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// The `u95` of the later energy over the baseline's, which is `ratio`.
fn ratio_u95(ratio: f64, sides: [(f64, &Uncertainty); 2], shared: &BTreeSet<String>) -> f64 {
    let mut error = Uncertainty::default();
    for ((joules, errors), (sign, side)) in
        sides.into_iter().zip([(-1.0, "before"), (1.0, "after")])
    {
        for (source, contribution, distribution) in errors.terms() {
            let name = if shared.contains(source) {
                source.to_owned()
            } else {
                format!("{side}\n{source}")
            };
            error = error.with(&name, sign * ratio * contribution / joules, distribution);
        }
    }
    error.u95()
}

impl Change {
    fn of_one(energy: &Energy, part: usize, verdict: Verdict) -> Self {
        let joules = energy.joules[part];
        Self {
            name: energy.name.clone(),
            kind: energy.kind,
            channel: energy.channel.clone(),
            loops: energy.loops,
            before_calls: (verdict != Verdict::New).then_some(energy.calls),
            after_calls: (verdict == Verdict::New).then_some(energy.calls),
            before_j: joules.filter(|_| verdict != Verdict::New),
            after_j: joules.filter(|_| verdict == Verdict::New),
            change_pct: None,
            u95_pct: None,
            duration_change_pct: None,
            significant: None,
            verdict,
        }
    }

    fn between(before: &Energy, after: &Energy, part: usize, shared: &BTreeSet<String>) -> Self {
        // Each run tunes its own loop counts.
        let factor = before
            .loops
            .zip(after.loops)
            .map_or(1.0, |(before, after)| before as f64 / after as f64);
        let mut change = Self::of_one(before, part, Verdict::NoResult);
        change.after_calls = Some(after.calls);
        change.after_j = after.joules[part].map(|it| it * factor);
        change.duration_change_pct = before
            .duration_s
            .zip(after.duration_s)
            .and_then(|it| known(100.0 * (it.1 * factor / it.0 - 1.0)));
        let Some((before_j, after_j)) =
            before.joules[part].zip(after.joules[part]).filter(|it| it.0 > 0.0 && it.1 > 0.0)
        else {
            return change;
        };
        let ratio = after_j * factor / before_j;
        let sides = [(before_j, &before.errors[part]), (after_j, &after.errors[part])];
        let Some(u95) = known(ratio_u95(ratio, sides, shared)) else { return change };
        let verdict = match ratio - 1.0 {
            rise if rise > u95 => Verdict::Higher,
            rise if rise < -u95 => Verdict::Lower,
            _ => Verdict::Unchanged,
        };
        Self {
            change_pct: Some(100.0 * (ratio - 1.0)),
            u95_pct: Some(100.0 * u95),
            significant: Some(verdict != Verdict::Unchanged),
            verdict,
            ..change
        }
    }
}

/// Among many kernels one in twenty is significant by chance, which would fail every test. So the
/// intervals are widened until they all hold together (Bonferroni).
fn judge(kernels: &mut [Change], threshold_pct: f64, diagnostics: &mut Diagnostics) -> bool {
    let quantile = |count: usize| Normal::standard().inverse_cdf(1.0 - 0.025 / count.max(1) as f64);
    let widening = quantile(kernels.iter().filter(|it| it.u95_pct.is_some()).count()) / quantile(1);
    let mut blunt = 0;
    for change in kernels.iter_mut() {
        let Some((change_pct, u95_pct)) = change.change_pct.zip(change.u95_pct) else { continue };
        if change_pct > threshold_pct.max(widening * u95_pct) {
            change.verdict = Verdict::Regression;
        } else {
            blunt += usize::from(widening * u95_pct > threshold_pct && threshold_pct > 0.0);
        }
    }
    if blunt > 0 {
        diagnostics.add(
            Code::Insensitive,
            format!(
                "for {blunt} of {} energies, a rise of just {threshold_pct}% would not be \
             significant, and would pass; repeat the calls more",
                kernels.len()
            ),
        );
    }
    kernels
        .iter()
        .all(|it| ![Verdict::Regression, Verdict::Missing, Verdict::NoResult].contains(&it.verdict))
}

fn warn_of_pairs(pairs: &[(&Energy, &Energy)], diagnostics: &mut Diagnostics) {
    let mut warn = |applies: &dyn Fn(&Energy, &Energy) -> bool, code: Code, what: &str| {
        if let Some((first, _)) = pairs.iter().find(|it| applies(it.0, it.1)) {
            let count = pairs.iter().filter(|it| applies(it.0, it.1)).count();
            diagnostics.add(
                code,
                format!(
                    "{count} of {} energies, such as that of `{:.60}`, {what}",
                    pairs.len(),
                    first.name
                ),
            );
        }
    };
    warn(
        &|a, b| !a.is_repeated || !b.is_repeated,
        Code::SingleRun,
        "rest on a single call or run, so their intervals leave out how such runs vary",
    );
    warn(
        &|a, b| a.method != b.method || a.loops.is_some() != b.loops.is_some(),
        Code::UnlikeRuns,
        "were measured in unlike ways in the two runs; give both the same `loops` and \
         `double_loops`",
    );
    warn(
        &|a, b| {
            a.loops != b.loops
                && a.loops.is_some()
                && [a.method, b.method] == [Some(Method::Mean); 2]
        },
        Code::UnlikeRuns,
        "ran with other loop counts, and scaling to one count scales the launch too; fix `loops` \
         in the plan",
    );
}

/// Gives each kernel's change from one run to another, with an interval in which the errors that
/// both share cancel. A failed threshold is a result, not an error.
pub fn compare(request: &Compare, control: &Control) -> Result<Comparison> {
    if let Some(threshold) = request.threshold_pct.filter(|it| !(0.0..f64::INFINITY).contains(it)) {
        return Err(Error::input(
            format!("the threshold cannot be {threshold}%"),
            "give the rise that is too much, such as 2%",
        ));
    }
    let side =
        |it: &Analyze| Side::new(it, control).map_err(|error| error.at(it.capture.display()));
    let (before, after, mut diagnostics) =
        (side(&request.before)?, side(&request.after)?, Diagnostics::default());
    if before.covers != after.covers {
        let cause =
            format!("the first run measures {}, and the second {}", before.covers, after.covers);
        return Err(Error::input(
            cause,
            "compare runs of one bench, or name a power that both have with --power",
        ));
    }
    for (name, own, other) in [("before", &before, &after), ("after", &after, &before)] {
        let placed =
            |it: &Diagnostic| if other.diagnostics.contains(it) { it.clone() } else { it.at(name) };
        diagnostics.extend(own.diagnostics.iter().map(placed));
    }
    let mut shared = before.shared_with(&after);
    shared.retain(|source| {
        !request.independent
            && before.energies.iter().any(|it| it.errors[0].terms().any(|it| it.0 == source))
    });
    if shared.is_empty() && !request.independent {
        diagnostics.add(
            Code::NothingShared,
            "the runs share no known error, so all of both runs' errors are in the intervals",
        );
    }
    let key = |it: &Energy| (it.kind, it.name.clone(), it.channel.clone());
    let mut later = HashMap::<_, &Energy>::from_iter(after.energies.iter().map(|it| (key(it), it)));
    let (part, mut pairs) = (usize::from(request.above_idle), Vec::new());
    let mut kernels =
        Vec::from_iter(before.energies.iter().map(|it| match later.remove(&key(it)) {
            Some(other) => {
                pairs.push((it, other));
                Change::between(it, other, part, &shared)
            }
            None => Change::of_one(it, part, Verdict::Missing),
        }));
    if pairs.is_empty() {
        return Err(Error::input(
            "the runs have no kernel or sensor in common",
            "compare two runs of one plan or command",
        ));
    }
    let new = after.energies.iter().filter(|it| later.contains_key(&key(it)));
    kernels.extend(new.map(|it| Change::of_one(it, part, Verdict::New)));
    warn_of_pairs(&pairs, &mut diagnostics);
    Ok(Comparison {
        simulated: before.is_simulated || after.is_simulated,
        above_idle: request.above_idle,
        threshold_pct: request.threshold_pct,
        passed: request.threshold_pct.map(|it| judge(&mut kernels, it, &mut diagnostics)),
        shared_errors: shared.into_iter().collect(),
        kernels,
        covers: before.covers,
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}
