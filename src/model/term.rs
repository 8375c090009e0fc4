//! A fitted model as a function of a row's values.

use serde::{Deserialize, Serialize};

use super::forest::Forest;
use super::network::Network;
use super::{Input, Row};
use crate::signal::Summary;

/// Terms follow an input for this many times its training range beyond either end. A unit that the
/// table hardly uses has a cost that is mostly noise, and a program that fills it would multiply it.
const REACH: f64 = 1.0;

/// A card draws little less than in its lightest workload, and its limit keeps it from drawing much
/// more than in its heaviest.
const POWER_FACTORS: [f64; 2] = [0.5, 1.5];

/// A function of one input, which is given by its position.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Factor {
    /// With its exponent.
    Power(usize, f64),
    /// One at the middle value, falling to zero at the others. A side that has no width stays at
    /// one.
    Hat(usize, [f64; 3]),
    /// The threads that fill up a group of this size, for each that works.
    IdleThreads(usize, u32),
}

impl Factor {
    fn input(self) -> usize {
        let (Self::Power(input, _) | Self::Hat(input, _) | Self::IdleThreads(input, _)) = self;
        input
    }

    #[inline]
    fn at(self, values: &[f64]) -> f64 {
        let value = values[self.input()];
        match self {
            Self::Power(_, 1.0) => value,
            Self::Power(_, 0.5) => value.max(0.0).sqrt(),
            Self::Power(_, exponent) if exponent.fract() == 0.0 => value.powi(exponent as i32),
            Self::Power(_, exponent) => value.powf(exponent),
            Self::Hat(_, [low, middle, high]) => {
                let end = if value < middle { low } else { high };
                if end == middle { 1.0 } else { ((end - value) / (end - middle)).max(0.0) }
            }
            Self::IdleThreads(_, group) => {
                (value / f64::from(group)).ceil() * f64::from(group) / value - 1.0
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Term {
    pub name: String,
    pub coefficient: f64,
    /// None for the constant.
    pub factors: Vec<Factor>,
}

impl Term {
    pub fn new(name: impl Into<String>, factors: Vec<Factor>) -> Self {
        Self { name: name.into(), coefficient: 1.0, factors }
    }

    /// A product of inputs, each with its exponent.
    pub fn of(inputs: &[Input], powers: &[(usize, f64)]) -> Self {
        let word = |&(input, exponent): &(usize, f64)| {
            let name = match inputs[input].role {
                super::Role::Voltage => "V",
                super::Role::Frequency => "f",
                _ => &inputs[input].name,
            };
            if exponent == 1.0 { name.to_owned() } else { format!("{name}^{exponent}") }
        };
        Self::new(
            Vec::from_iter(powers.iter().map(word)).join("*"),
            powers.iter().map(|it| Factor::Power(it.0, it.1)).collect(),
        )
    }

    pub fn constant(watts: f64) -> Self {
        Self { coefficient: watts, ..Self::new("constant", Vec::new()) }
    }

    #[inline]
    pub fn at(&self, values: &[f64]) -> f64 {
        self.factors.iter().fold(self.coefficient, |product, factor| product * factor.at(values))
    }

    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        self.factors.iter().map(|it| it.input())
    }
}

/// The lowest and highest values that a model takes and gives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bounds {
    inputs: Vec<[f64; 2]>,
    power_w: [f64; 2],
}

/// A value that is not known stays so.
fn within(value: f64, [low, high]: [f64; 2]) -> f64 {
    if value.is_nan() { value } else { value.max(low).min(high) }
}

impl Bounds {
    /// Some way beyond these rows, of which there is at least one.
    pub fn around(rows: &[&Row]) -> Self {
        let of_input = |input: usize| {
            let Summary { min, max, .. } = Summary::of(rows.iter().map(|row| row.values[input]));
            [min - REACH * (max - min), max + REACH * (max - min)]
        };
        let Summary { min, max, .. } = Summary::of(rows.iter().map(|row| row.power_w));
        Self {
            inputs: (0..rows[0].values.len()).map(of_input).collect(),
            power_w: [POWER_FACTORS[0] * min, POWER_FACTORS[1] * max],
        }
    }

    pub fn values(&self, values: &[f64]) -> Vec<f64> {
        let bounded = |(input, &value): (usize, &f64)| {
            self.inputs.get(input).map_or(value, |&range| within(value, range))
        };
        values.iter().enumerate().map(bounded).collect()
    }

    pub fn power_w(&self, watts: f64) -> f64 {
        within(watts, self.power_w)
    }

    fn is_sound(&self) -> bool {
        self.inputs.iter().chain([&self.power_w]).all(|[low, high]| low <= high)
    }
}

/// The sum of the terms and the network, times what the forest makes of it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Predictor {
    #[serde(default)]
    pub terms: Vec<Term>,
    pub network: Option<Network>,
    pub forest: Option<Forest>,
    /// Of the terms' inputs, and of the result.
    pub bounds: Option<Bounds>,
}

impl Predictor {
    pub fn of(terms: Vec<Term>) -> Self {
        Self { terms, ..Self::default() }
    }

    pub fn power_w(&self, values: &[f64]) -> f64 {
        let bounded = self.bounds.as_ref().map(|bounds| bounds.values(values));
        let of_terms = bounded.as_deref().unwrap_or(values);
        let watts = self.terms.iter().map(|term| term.at(of_terms)).sum::<f64>()
            + self.network.as_ref().map_or(0.0, |it| it.power_w(values));
        let watts = self.forest.as_ref().map_or(watts, |forest| forest.corrected_w(watts, values));
        self.bounds.as_ref().map_or(watts, |bounds| bounds.power_w(watts))
    }

    /// The positions of the inputs that it reads, some of them many times.
    pub fn inputs(&self) -> impl Iterator<Item = usize> {
        let terms = self.terms.iter().chain(self.forest.iter().flat_map(|it| &it.features));
        terms.flat_map(Term::inputs).chain(self.network.iter().flat_map(|it| 0..it.ranges.len()))
    }

    /// Whether a file's numbers can be evaluated on this many inputs.
    pub fn is_sound(&self, inputs: usize) -> bool {
        self.inputs().all(|it| it < inputs)
            && self.terms.iter().all(|it| it.coefficient.is_finite())
            && self.network.as_ref().is_none_or(Network::is_sound)
            && self.forest.as_ref().is_none_or(Forest::is_sound)
            && self.bounds.as_ref().is_none_or(Bounds::is_sound)
    }
}
