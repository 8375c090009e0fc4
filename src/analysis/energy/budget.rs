//! The systematic errors of a power, which no number of repeats reduces.

use std::f64::consts::SQRT_2;
use std::sync::Arc;

use serde::Serialize;

use super::amounts::Amounts;
use super::table::BudgetLine;
use super::terms::Term;
use crate::analysis::align::MAX_DRIFT;
use crate::analysis::power::{Power, Rail, UNPOWERED_BELOW_V, Voltage};
use crate::calibration::RailCircuit;
pub use crate::signal::allowance::SENSOR;
use crate::signal::allowance::{Allowances, is_assumed, note_assumed};
use crate::signal::{Channel, Code, Diagnostics, Distribution, Effect, ErrorTerm, Stream, Summary};

/// A circuit is trusted beyond its fitted range by that range's width, or by this share of its top
/// if the range is narrow.
const MIN_EXTRAPOLATION_SHARE: f64 = 0.2;

/// What `u95` rests on.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct UncertaintyNotes {
    /// The systematic terms that it includes.
    pub included: Vec<String>,
    /// What a forecast cannot foresee. A result has none, as every error has a size or an allowance.
    pub unknown: Vec<String>,
    /// Included figures that were never compared with a datasheet or certificate.
    pub unchecked: Vec<String>,
    /// Those of them that nobody states, and that are allowances for their class.
    pub assumed: Vec<String>,
}

impl UncertaintyNotes {
    pub(crate) fn of_sensors<'a>(channels: impl IntoIterator<Item = &'a Channel>) -> Self {
        let mut notes = Self::default();
        for term in channels.into_iter().flat_map(|it| it.all_errors(&it.name, None, 0.0)) {
            if term.standard_uncertainty != 0.0 {
                note(&mut notes.included, &term.source);
                notes.add_basis(&term);
            }
        }
        notes.included.sort();
        notes.unchecked.sort();
        notes.assumed.sort();
        notes.included.push("the sensors' lag at each end".to_owned());
        notes
    }

    fn add_basis(&mut self, term: &ErrorTerm) {
        if !term.checked {
            note(&mut self.unchecked, &term.source);
        }
        if is_assumed(&term.source) {
            note(&mut self.assumed, &term.source);
        }
    }

    pub(crate) fn note_allowances(&self, diagnostics: &mut Diagnostics) {
        note_assumed(&self.assumed, diagnostics);
    }

    pub(crate) fn warn(&self, diagnostics: &mut Diagnostics) {
        self.note_allowances(diagnostics);
        let recalled = self.unchecked.iter().filter(|source| !is_assumed(source));
        let recalled = Vec::from_iter(recalled.map(String::as_str)).join("; ");
        if !recalled.is_empty() {
            diagnostics.add(
                Code::UncheckedLimits,
                format!("u95 uses figures that were not checked against a datasheet: {recalled}"),
            );
        }
    }
}

impl BudgetLine {
    /// Whether it is an allowance, or has one among its sources.
    pub fn is_assumed(&self) -> bool {
        is_assumed(&self.name) || self.sources.iter().any(Self::is_assumed)
    }
}

fn note(list: &mut Vec<String>, item: &str) {
    if !list.iter().any(|other| other == item) {
        list.push(item.to_owned());
    }
}

/// One independent source of error.
#[derive(Debug, Clone)]
pub(super) struct Source {
    pub name: String,
    pub term: Term,
    pub distribution: Distribution,
    pub is_checked: bool,
}

/// Those of every figure: first those that its calls give, then the systematic ones.
#[derive(Debug, Clone)]
pub(super) struct Sources {
    pub known: Vec<Source>,
    pub unknown: Vec<String>,
}

pub(super) const OF_CALLS: [Term; 6] = [
    Term::Repeatability,
    Term::IdleLevel,
    Term::Alignment,
    Term::Response,
    Term::SlowNoise,
    Term::Launch,
];

#[derive(Debug)]
enum Change {
    /// A share of one rail's energy.
    Gain { rail: usize, share: f64 },
    /// Watts on one rail, at idle too, so that they cancel above idle.
    Offset { rail: usize, watts: f64 },
    /// Watts on one rail, and as many others at idle.
    Level { rail: usize, watts: f64 },
    /// A share of every time and energy, which cancels in power.
    TimeBase { share: f64 },
}

/// What is known of a channel's values over a capture.
#[derive(Debug, Clone, Copy)]
pub struct ChannelLevel {
    pub summary: Summary,
    /// The standard error that its codes' steps leave in a mean.
    pub quantisation: Option<f64>,
}

#[derive(Debug)]
pub struct Budget {
    pub rail_names: Vec<String>,
    pub(super) sources: Arc<Sources>,
    /// Each with the number of its source.
    changes: Vec<(usize, Change)>,
    pub notes: UncertaintyNotes,
}

impl Budget {
    /// Either clock may be the wrong one, so their difference bounds the error of the time axis.
    pub fn new(drift: Option<f64>) -> Self {
        let of_calls = |term: Term| Source {
            name: term.words().0.to_owned(),
            term,
            distribution: Distribution::Normal,
            is_checked: true,
        };
        let sources =
            Arc::new(Sources { known: OF_CALLS.map(of_calls).into(), unknown: Vec::new() });
        let mut budget = Self {
            rail_names: Vec::new(),
            sources,
            changes: Vec::new(),
            notes: UncertaintyNotes::default(),
        };
        let time_base =
            Source { distribution: Distribution::Rectangular, ..of_calls(Term::TimeBase) };
        budget.add(
            time_base,
            Change::TimeBase { share: drift.unwrap_or(MAX_DRIFT).abs() / 3_f64.sqrt() },
        );
        budget
    }

    fn add(&mut self, source: Source, change: Change) {
        note(&mut self.notes.included, &source.name);
        let known = &mut Arc::make_mut(&mut self.sources).known;
        let number =
            known.iter().position(|other| other.name == source.name).unwrap_or(known.len());
        known.extend((number == known.len()).then_some(source));
        self.changes.push((number, change));
    }

    /// For what cannot be given an allowance, since there is no run or no power yet.
    pub fn add_unknown(&mut self, source: &str) {
        note(&mut self.notes.unknown, source);
        note(&mut Arc::make_mut(&mut self.sources).unknown, source);
    }

    /// `offset` gives what an offset of the channel does to the latest rail.
    fn add_errors(&mut self, name: &str, errors: &[ErrorTerm], offset: impl Fn(f64) -> Change) {
        let rail = self.rail_names.len() - 1;
        for error in errors.iter().filter(|error| error.standard_uncertainty != 0.0) {
            let change = match error.effect {
                Effect::Gain => Change::Gain { rail, share: error.standard_uncertainty },
                Effect::Offset => offset(error.standard_uncertainty),
            };
            let term = Term::of(&error.source, Some(error.effect));
            self.add(
                Source {
                    name: error.key(name),
                    term,
                    distribution: error.distribution,
                    is_checked: error.checked,
                },
                change,
            );
            self.notes.add_basis(error);
        }
    }

    fn add_measured(&mut self, name: &str, term: Term, change: Change) {
        let name = format!("{name}: {}", term.words().0);
        self.add(
            Source { name, term, distribution: Distribution::Normal, is_checked: true },
            change,
        );
    }

    /// `stated` is the standard uncertainty that was stated of the rail's imported current.
    fn add_circuit(&mut self, name: &str, circuit: &RailCircuit, stated: Option<f64>) {
        let (name, rail) = (format!("{name}.voltage"), self.rail_names.len() - 1);
        let as_gain = |volts: f64| Change::Gain { rail, share: volts / circuit.v0_v };
        let mean_stderr_v = circuit.mean_stderr_v.or(circuit.v0_stderr_v);
        let mut unknown = circuit.unknown_errors.clone();
        // Exact currents come from a calculation, whose supply is the circuit itself.
        if stated != Some(0.0) {
            unknown.push("change of the supply since its circuit was fitted".to_owned());
            unknown.extend(mean_stderr_v.is_none().then(|| "circuit".to_owned()));
        }
        let errors = [circuit.voltage_errors.clone(), Allowances::in_unit("V").for_all(&unknown)];
        self.add_errors(&name, &beyond(errors.concat(), stated), as_gain);
        let Some(mean_stderr_v) = mean_stderr_v else { return };
        // The fit is best at the mean current, and this bounds it anywhere in the fitted range.
        let at_edge_v = |(current, stderr_ohm): (&String, &f64)| {
            circuit
                .current_ranges_a
                .get(current)
                .map_or(0.0, |[low, high]| stderr_ohm * (high - low) / 2.0)
        };
        let stderr_v =
            circuit.resistance_stderrs_ohm.iter().map(at_edge_v).fold(mean_stderr_v, f64::hypot);
        self.add_measured(&name, Term::Circuit, as_gain(stderr_v));
    }

    /// Adds a sensor as a rail. Like sensors may all err the same way, so errors of one name are one
    /// source. Each allowance is a limit, as a share of the energy.
    pub fn add_sensor(&mut self, address: &str, channel: &Channel, allowances: &[(&str, f64)]) {
        let rail = self.rail_names.len();
        self.rail_names.push(address.to_owned());
        let offset = |watts| Change::Offset { rail, watts };
        self.add_errors(SENSOR, &channel.all_errors(address, None, 0.0), offset);
        for &(name, share) in allowances {
            let source = Source {
                name: name.to_owned(),
                term: Term::of(name, Some(Effect::Gain)),
                distribution: Distribution::Rectangular,
                is_checked: true,
            };
            // A rectangular term's 95% point lies at 0.95 of its limit.
            self.add(source, Change::Gain { rail, share: share / (0.95 * 3_f64.sqrt()) });
        }
    }

    /// Adds a stream's rails. `levels` are its channels'.
    pub fn add_power(
        &mut self,
        stream: &Stream,
        power: &Power,
        levels: &[ChannelLevel],
        diagnostics: &mut Diagnostics,
    ) {
        let errors_of = |channel: usize| {
            let Summary { min, max, present, .. } = levels[channel].summary;
            let highest = if present > 0 { max.abs().max(min.abs()) } else { 0.0 };
            let scale = stream.segments.first().map(|segment| &segment.scales[channel]);
            stream.channels[channel].all_errors(&stream.address(channel), scale, highest)
        };
        for it in &power.rails {
            let errors = errors_of(it.channel);
            let stated = errors.iter().find(|it| it.is_stated()).map(|it| it.standard_uncertainty);
            let rail = self.rail_names.len();
            self.rail_names.push(it.name.clone());
            let volts = match &it.voltage {
                Voltage::Metered | Voltage::NotNeeded => 1.0,
                &Voltage::Measured(voltage) => {
                    let (channel, volts) =
                        (&stream.channels[voltage], levels[voltage].summary.mean().unwrap_or(0.0));
                    // An error of the voltage is multiplied by the current, and so does not cancel
                    // at idle.
                    let as_gain = |error_v: f64| Change::Gain {
                        rail,
                        share: error_v / volts.max(UNPOWERED_BELOW_V),
                    };
                    self.add_errors(&channel.name, &beyond(errors_of(voltage), stated), as_gain);
                    levels[voltage].quantisation.into_iter().for_each(|error_v| {
                        self.add_measured(&channel.name, Term::Quantisation, as_gain(error_v))
                    });
                    volts
                }
                Voltage::Estimated(circuit, _) => {
                    self.add_circuit(&it.name, circuit, stated);
                    warn_of_extrapolation(it, circuit, &levels[it.channel].summary, diagnostics);
                    circuit.v0_v
                }
            };
            let channel = &stream.channels[it.channel];
            self.add_errors(&channel.name, &errors, |error| Change::Offset {
                rail,
                watts: error * volts,
            });
            if let Some(error) = levels[it.channel].quantisation {
                self.add_measured(
                    &channel.name,
                    Term::Quantisation,
                    Change::Level { rail, watts: error * volts },
                );
            }
        }
    }

    /// How each systematic source, wrong by one standard uncertainty, would change these amounts.
    pub(super) fn errors_of(&self, amounts: &Amounts) -> Vec<Amounts> {
        let mut errors = vec![amounts.zeroed(); self.sources.known.len() - OF_CALLS.len()];
        for (source, change) in &self.changes {
            let error = &mut errors[source - OF_CALLS.len()];
            match *change {
                Change::Gain { rail, share } => {
                    error.energy_j[rail] += share * amounts.energy_j[rail];
                    error.above_idle_j[rail] += share * amounts.above_idle_j[rail];
                }
                Change::Offset { rail, watts } => {
                    error.energy_j[rail] += watts * amounts.duration_s
                }
                Change::Level { rail, watts } => {
                    error.energy_j[rail] += watts * amounts.duration_s;
                    error.above_idle_j[rail] += SQRT_2 * watts * amounts.duration_s;
                }
                Change::TimeBase { share } => *error = amounts.zeroed().plus(share, amounts),
            }
        }
        errors
    }
}

/// A voltage's errors. A stated accuracy is that of the power, so it counts only as far as it
/// exceeds what was `stated` of the current.
fn beyond(mut errors: Vec<ErrorTerm>, stated: Option<f64>) -> Vec<ErrorTerm> {
    for error in errors.iter_mut().filter(|error| error.is_stated()) {
        error.standard_uncertainty = (error.standard_uncertainty - stated.unwrap_or(0.0)).max(0.0);
    }
    errors
}

fn warn_of_extrapolation(
    rail: &Rail,
    circuit: &RailCircuit,
    current: &Summary,
    diagnostics: &mut Diagnostics,
) {
    if let Some(&[low_a, high_a]) = circuit.current_ranges_a.get(&rail.name)
        && current.max > high_a + (high_a - low_a).max(MIN_EXTRAPOLATION_SHARE * high_a)
    {
        diagnostics.add(
            Code::CircuitMismatch,
            format!(
                "`{}` reaches {:.1} A, and its circuit was fitted only up to {high_a:.1} A; fit it \
             under a like load",
                rail.name, current.max
            ),
        );
    }
}
