//! One run of a comparison: its energies, and what tells whether another run shares its errors.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::analysis::align::evidence::Evidence;
use crate::analysis::energy::Method;
use crate::analysis::energy::SENSOR;
use crate::analysis::pipeline::analyze::{Analyze, Choices};
use crate::analysis::pipeline::circuit::chosen_circuit;
use crate::publish::Results;
use crate::publish::csv::Entry;
use crate::signal::{
    Control, Diagnostics, Distribution, Result, Source, Stream, Uncertainty, is_drift,
};
use crate::store::{Attachment, Capture};

pub struct Energy {
    pub kind: &'static str,
    pub name: String,
    /// Of a monitored command, which has several.
    pub channel: Option<String>,
    pub loops: Option<u64>,
    /// The figures are for one of these.
    pub calls: u64,
    pub method: Option<Method>,
    pub is_repeated: bool,
    pub duration_s: Option<f64>,
    /// The whole, and the part above idle; `None` where either has no interval.
    pub joules: [Option<f64>; 2],
    pub errors: [Uncertainty; 2],
}

pub struct Side {
    pub energies: Vec<Energy>,
    pub covers: String,
    pub is_simulated: bool,
    pub diagnostics: Diagnostics,
    /// For each lasting error by its name in a budget, all that decides its value.
    lasting: BTreeMap<String, BTreeSet<String>>,
}

fn energies(results: &Results) -> Vec<Energy> {
    match results {
        Results::Kernels(analysis) => {
            Vec::from_iter(analysis.all_kernels().into_iter().map(|(kind, it)| Energy {
                kind,
                name: it.name.clone(),
                channel: None,
                loops: it.loops,
                calls: it.calls as u64,
                method: Some(it.method),
                is_repeated: it.figures.repeat_u95_j.is_some(),
                duration_s: it.duration_s,
                joules: [
                    it.figures.u95_j.and(it.figures.energy_j),
                    it.figures.above_idle_u95_j.and(it.figures.above_idle_j),
                ],
                errors: it.figures.errors(),
            }))
        }
        Results::Command(summary, analysis) => {
            // A channel that is in a total would be judged twice, and an idle card's not at all.
            let is_judged = |entry: &Entry<'_>| {
                let channel = summary.channels.iter().find(|it| it.name == entry.channel);
                entry.kind == "traced"
                    || channel.is_none_or(|it| {
                        it.device.is_none()
                            && !it.sensor.is_of_cpu()
                            && it.energy.energy_j.is_some()
                    })
            };
            let all = summary.all_energies().into_iter().filter(is_judged);
            Vec::from_iter(all.map(
                |Entry { kind, name, channel, duration_s, calls, energy, .. }| {
                    let is_whole = ["total", "channel"].contains(&kind);
                    let each = 1.0 / calls as f64;
                    // How a region's occurrences vary is no error of their sum, but it is of their mean.
                    let mut regions = analysis
                        .iter()
                        .filter(|_| kind == "named")
                        .flat_map(|it| &it.named.kernels);
                    let mean =
                        regions.find(|region| region.name == name).map(|region| &region.figures);
                    let repeat_share =
                        mean.and_then(|mean| Some(mean.repeat_u95_j? / mean.energy_j?));
                    let repeat_u95_j =
                        each * repeat_share.unwrap_or(0.0) * energy.energy_j.unwrap_or(0.0);
                    let of_mean = |errors: &Uncertainty| {
                        errors.scaled(each).with(
                            "occurrences",
                            repeat_u95_j / 1.96,
                            Distribution::Normal,
                        )
                    };
                    Energy {
                        kind: if is_whole { "command" } else { kind },
                        name: if is_whole { "the command" } else { name }.to_owned(),
                        channel: Some(channel.to_owned()),
                        loops: None,
                        calls,
                        method: None,
                        is_repeated: repeat_share.is_some(),
                        duration_s: Some(each * duration_s),
                        joules: [
                            energy.u95_j.and(energy.energy_j),
                            energy.above_baseline_u95_j.and(energy.above_baseline_j),
                        ]
                        .map(|joules| joules.map(|joules| each * joules)),
                        errors: energy.errors.each_ref().map(of_mean),
                    }
                },
            ))
        }
        Results::None(_) => Vec::new(),
    }
}

impl Side {
    pub fn new(request: &Analyze, control: &Control) -> Result<Self> {
        let (mut capture, mut evidence) = (Capture::open(&request.capture)?, Evidence::default());
        let results = Results::of(&mut capture, request, Some(&mut evidence), control)?;
        let (manifest, streams) = (capture.manifest(), &capture.contents().streams);
        let bench = capture
            .attachment(Attachment::Bench)?
            .map(|it| it.parse::<toml::Table>())
            .transpose()?;
        // Aliases are alike in every dataset, and a virtual bench's errors come from its seed.
        let is_told_apart = Choices::of(request, &capture).anonymous
            || (manifest.simulated && manifest.seed.is_none());
        let dataset = capture.root().canonicalize().ok().map(|it| {
            it.parent().filter(|_| manifest.exported.is_some()).unwrap_or(&it).to_owned()
        });
        let setting = json!([
            manifest.seed,
            dataset.filter(|_| is_told_apart).map(|it| it.display().to_string())
        ]);
        let identity = |stream: &Stream, what: Value| {
            let wiring = bench
                .as_ref()
                .and_then(|it| it.get("instruments"))
                .filter(|_| stream.sensor.is_none());
            let host = stream
                .sensor
                .as_ref()
                .filter(|it| it.device.is_none())
                .map(|_| manifest.target.get("host"));
            json!([setting, stream.origin, stream.sensor, wiring, host, what]).to_string()
        };
        let mut lasting = BTreeMap::<String, BTreeSet<String>>::new();
        let is_used = |number: usize| {
            evidence.aligned.is_empty() || evidence.aligned.iter().any(|it| it.0.stream == number)
        };
        for (_, stream) in streams.iter().enumerate().filter(|it| is_used(it.0)) {
            for (number, channel) in stream.channels.iter().enumerate() {
                let scale = stream.segments.first().map(|it| it.scales[number].to_unit);
                for error in channel
                    .errors
                    .iter()
                    .filter(|it| !is_drift(&it.source) && !it.source.starts_with("noise"))
                {
                    for name in [error.key(&channel.name), error.key(SENSOR)] {
                        lasting
                            .entry(name)
                            .or_default()
                            .insert(identity(stream, json!([error, scale])));
                    }
                }
            }
        }
        let circuit =
            chosen_circuit(request.circuit.as_deref(), &capture, &mut Diagnostics::default())?;
        for (rail, circuit) in circuit.iter().flat_map(|it| &it.rails) {
            let name = format!("{rail}.voltage");
            let names = circuit
                .voltage_errors
                .iter()
                .map(|it| it.key(&name))
                .chain([format!("{name}: circuit")]);
            names.for_each(|it| {
                _ = lasting.entry(it).or_default().insert(json!(circuit).to_string())
            });
        }
        let (covers, is_simulated) = match &results {
            Results::Kernels(it) => (it.coverage.summary(), it.simulated),
            _ => ("a monitored command".to_owned(), manifest.simulated),
        };
        Ok(Self {
            energies: energies(&results),
            covers,
            is_simulated,
            diagnostics: results.diagnostics().iter().cloned().collect(),
            lasting,
        })
    }

    /// The errors that have one value in both runs: those of the same instrument or sensor, with
    /// the same wiring and calibration.
    pub fn shared_with(&self, other: &Self) -> BTreeSet<String> {
        let shared = self
            .lasting
            .iter()
            .filter(|(name, identity)| other.lasting.get(*name) == Some(identity));
        shared.map(|it| it.0.clone()).collect()
    }
}
