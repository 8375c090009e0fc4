//! One run of a comparison: its energies with their errors, and whether it ran to its end.

use std::collections::HashMap;

use super::Compare;
use super::devices::{Devices, Lasting, Sum};
use super::drift::Drift;
use crate::analysis::energy::{Figures, Kernel, Method, Region};
use crate::analysis::pipeline::analyze::{Analysis, Analyze, RECORDING, analyze};
use crate::analysis::pipeline::summarize::Summary;
use crate::publish::Results;
use crate::publish::csv::Entry;
use crate::signal::{
    Code, Control, Diagnostics, Distribution, ErrorKind, Result, Source, Uncertainty,
};
use crate::store::Capture;

/// The name of the calls' scatter in a budget.
const REPEATABILITY: &str = "repeatability";

/// A standard uncertainty, as a share of its energy.
pub type Share = (f64, Distribution);

/// What pairs an energy with those of other runs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub kind: &'static str,
    pub name: String,
    /// Of a monitored command, which has several.
    pub channel: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Errors {
    /// Those of the devices, each with its name.
    pub lasting: Vec<(String, Lasting, Share)>,
    /// Those of this run alone, such as its alignment and its idle level.
    pub passing: Vec<Share>,
    /// The calls' repeatability and drift, which several runs would show; `None` if not known.
    pub scatter: Option<Vec<Share>>,
}

#[derive(Debug, Clone)]
pub struct Energy {
    pub key: Key,
    pub loops: Option<u64>,
    /// The figures are for one of these.
    pub calls: u64,
    pub method: Option<Method>,
    pub is_repeated: bool,
    /// See [`Drift::trend`].
    pub trend: f64,
    pub duration_s: Option<f64>,
    /// The whole or the part above idle, as was asked for.
    pub joules: Option<f64>,
    /// `None` where it has no interval.
    pub errors: Option<Errors>,
}

pub struct Run {
    pub name: String,
    pub energies: Vec<Energy>,
    pub covers: String,
    pub is_simulated: bool,
    /// Why it is not a whole run, if it is not.
    pub failure: Option<String>,
    pub diagnostics: Diagnostics,
}

impl Errors {
    fn of(joules: f64, uncertainty: &Uncertainty, devices: &mut Sum<'_>) -> Self {
        let mut errors = Self::default();
        for (name, contribution_j, distribution) in uncertainty.terms() {
            let share = (contribution_j / joules, distribution);
            match devices.lasting(name) {
                Some(lasting) => errors.lasting.push((name.to_owned(), lasting, share)),
                None if name == REPEATABILITY => errors.scatter = Some(vec![share]),
                None => errors.passing.push(share),
            }
        }
        errors
    }
}

/// `part` is 0 for the whole energy and 1 for that above idle, here and below.
fn joules_of(figures: &Figures, part: usize) -> Option<f64> {
    [figures.energy_j, figures.above_idle_j][part]
}

fn of_layer(
    (kind, kernels, calls): (&'static str, &[Kernel], &[Region]),
    part: usize,
    devices: &mut Sum<'_>,
) -> Vec<Energy> {
    let mut series = HashMap::<&str, Vec<(Option<u64>, f64)>>::new();
    for call in calls.iter().filter(|call| call.left_out.is_none()) {
        let joules = joules_of(&call.figures, part);
        series.entry(&call.name).or_default().extend(joules.map(|joules| (call.loops, joules)));
    }
    let energy = |kernel: &Kernel| {
        let figures = &kernel.figures;
        let drift = series.get(kernel.name.as_str()).map(|it| Drift::of(it)).unwrap_or_default();
        let has_interval = [figures.u95_j, figures.above_idle_u95_j][part].is_some();
        let is_repeated = figures.repeat_u95_j.is_some();
        let uncertainty = &figures.errors()[part];
        // Where only its scatter is unknown, several runs still give it an interval.
        let is_bounded = has_interval || (!is_repeated && uncertainty.terms().next().is_some());
        let errors = joules_of(figures, part).filter(|_| is_bounded).map(|joules| {
            let mut errors = Errors::of(joules, uncertainty, devices);
            let scatter = errors.scatter.unwrap_or_default().into_iter().chain(drift.terms());
            errors.scatter = has_interval.then(|| scatter.collect());
            errors
        });
        Energy {
            key: Key { kind, name: kernel.name.clone(), channel: None },
            loops: kernel.loops,
            calls: kernel.calls as u64,
            method: Some(kernel.method),
            is_repeated,
            trend: drift.trend,
            duration_s: kernel.duration_s,
            joules: joules_of(figures, part),
            errors,
        }
    };
    kernels.iter().map(energy).collect()
}

/// The mean of each named region's occurrences on one total or channel, by name. `usual` is the
/// analysis of the first total.
fn occurrences(
    request: &Analyze,
    channel: &str,
    usual: Option<&Analysis>,
    part: usize,
    devices: &mut Sum<'_>,
    control: &Control,
) -> Result<HashMap<String, Energy>> {
    let mut of = |analysis: &Analysis| {
        let layer = ("named", &analysis.named.kernels[..], &analysis.named.regions[..]);
        let means = of_layer(layer, part, devices).into_iter();
        means.filter(|mean| mean.is_repeated).map(|mean| (mean.key.name.clone(), mean)).collect()
    };
    if let Some(analysis) = usual {
        return Ok(of(analysis));
    }
    match analyze(&Analyze { power: Some(channel.to_owned()), ..request.clone() }, control) {
        Err(error) if error.kind == ErrorKind::Input => Ok(HashMap::new()),
        analysis => analysis.map(|analysis| of(&analysis)),
    }
}

fn of_command(
    request: &Analyze,
    (summary, analysis): (&Summary, Option<&Analysis>),
    part: usize,
    devices: &Devices,
    control: &Control,
) -> Result<Vec<Energy>> {
    // A channel that is in a total would be judged twice, and an idle card's not at all.
    let is_judged = |entry: &Entry<'_>| {
        let channel = summary.channels.iter().find(|it| it.name == entry.channel);
        entry.kind == "traced"
            || channel.is_none_or(|it| {
                it.device.is_none() && !it.sensor.is_of_cpu() && it.energy.energy_j.is_some()
            })
    };
    let (mut sums, mut means, mut energies) = (HashMap::new(), HashMap::new(), Vec::new());
    for Entry { kind, name, channel, duration_s, calls, energy, .. } in
        summary.all_energies().into_iter().filter(is_judged)
    {
        let total = summary.totals.iter().find(|total| total.name == channel);
        let addresses = total.map_or(vec![channel.to_owned()], |total| total.channels.clone());
        let sum = sums.entry(channel).or_insert_with(|| {
            devices.sum_of(addresses.iter().filter_map(|address| address.split(':').next()))
        });
        if kind == "named" && calls > 1 && !means.contains_key(channel) {
            let usual = analysis.filter(|analysis| analysis.power == addresses);
            means.insert(channel, occurrences(request, channel, usual, part, sum, control)?);
        }
        let mean = means.get(channel).filter(|_| kind == "named").and_then(|all| all.get(name));
        let (joules, u95_j) = [
            (energy.energy_j, energy.u95_j),
            (energy.above_baseline_j, energy.above_baseline_u95_j),
        ][part];
        let errors = u95_j.and(joules).map(|joules| {
            let mut errors = Errors::of(joules, &energy.errors[part], sum);
            // How a region's occurrences vary is no error of their sum, but it is of their mean.
            let of_mean = mean.and_then(|mean| mean.errors.as_ref()?.scatter.clone());
            errors.scatter.get_or_insert_default().extend(of_mean.into_iter().flatten());
            errors
        });
        let is_whole = ["total", "channel"].contains(&kind);
        energies.push(Energy {
            key: Key {
                kind: if is_whole { "command" } else { kind },
                name: if is_whole { "the command" } else { name }.to_owned(),
                channel: Some(channel.to_owned()),
            },
            loops: None,
            calls,
            method: None,
            is_repeated: mean.is_some(),
            trend: mean.map_or(0.0, |mean| mean.trend),
            duration_s: Some(duration_s / calls as f64),
            joules: joules.map(|joules| joules / calls as f64),
            errors,
        });
    }
    Ok(energies)
}

fn failure(capture: &Capture, energies: &[Energy], diagnostics: &Diagnostics) -> Option<String> {
    let monitored = capture.manifest().monitored.as_ref();
    if let Some(status) = monitored.and_then(|it| it.exit_status).filter(|&status| status != 0) {
        return Some(format!("its command ended with status {status}"));
    }
    let is_unseen =
        monitored.is_some_and(|it| it.unseen_end_s.is_some() || it.exit_status.is_none());
    // With events, a log that is cut short only loses calls.
    let is_cut =
        diagnostics.has(Code::FileCut) && energies.iter().any(|it| it.key.name == RECORDING);
    let reasons = [
        (!capture.is_complete() || diagnostics.has(Code::Incomplete), "its capture is incomplete"),
        (is_unseen, "the end of its command was not seen"),
        (is_cut, "its log is cut short"),
    ];
    reasons.into_iter().find(|reason| reason.0).map(|reason| reason.1.to_owned())
}

impl Run {
    pub fn new(request: &Analyze, options: &Compare, control: &Control) -> Result<Self> {
        let mut capture = Capture::open(&request.capture)?;
        let results = Results::of(&mut capture, request, None, control)?;
        let devices = Devices::of(&capture, request, options.same_devices)?;
        let part = usize::from(options.above_idle);
        let (energies, covers) = match &results {
            Results::Kernels(analysis) => {
                let streams = &capture.contents().streams;
                let mut sum =
                    devices.sum_of(analysis.powers.iter().map(|it| &*streams[it.stream].name));
                let layers = analysis.layers().into_iter();
                let energies = layers.flat_map(|layer| of_layer(layer, part, &mut sum));
                (energies.collect(), analysis.coverage.summary())
            }
            Results::Command(summary, analysis) => (
                of_command(request, (summary, analysis.as_deref()), part, &devices, control)?,
                "a monitored command".to_owned(),
            ),
            Results::None(_) => Default::default(),
        };
        let diagnostics = Diagnostics::from_iter(results.diagnostics().iter().cloned());
        Ok(Self {
            name: request.capture.display().to_string(),
            failure: failure(&capture, &energies, &diagnostics),
            energies,
            covers,
            is_simulated: capture.manifest().simulated
                || matches!(&results, Results::Kernels(analysis) if analysis.simulated),
            diagnostics,
        })
    }
}
