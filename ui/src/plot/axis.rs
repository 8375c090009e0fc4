//! An axis with a unit, whose labels take an SI prefix.

use std::ops::RangeInclusive;

use egui_plot::{AxisHints, GridInput, GridMark};
use wattbench::view::numbers::{prefix, with_u95};

#[derive(Debug, Clone, PartialEq, Hash)]
pub struct Axis {
    pub name: String,
    pub unit: String,
    pub is_logarithmic: bool,
}

/// A prefix makes no sense on these, nor on a small number with no unit.
fn prefix_for(magnitude: f64, unit: &str) -> (&'static str, f64) {
    let is_plain = ["%", "°C", "1"].contains(&unit) || (unit.is_empty() && magnitude < 1e4);
    if is_plain || (unit == "s" && magnitude >= 1.0) { ("", 1.0) } else { prefix(magnitude) }
}

/// With the prefix of `magnitude`, and the decimals that tell steps apart.
pub fn tick_label(value: f64, step: f64, magnitude: f64, unit: &str) -> String {
    let (prefix, factor) = prefix_for(magnitude, unit);
    let decimals = (-(step / factor * 1.001).log10().floor()).clamp(0.0, 12.0) as usize;
    // Adding zero turns a negative zero into a plain one.
    let value = (value / step).round() * step / factor + 0.0;
    format!("{value:.decimals$} {prefix}{}", if unit == "1" { "" } else { unit })
        .trim_end()
        .to_owned()
}

impl Axis {
    pub fn new(name: &str, unit: &str) -> Self {
        Self { name: name.to_owned(), unit: unit.to_owned(), is_logarithmic: false }
    }

    pub(super) fn to_plot(&self, value: f64) -> f64 {
        if self.is_logarithmic { value.log10() } else { value }
    }

    pub(super) fn describe(&self, value: f64, uncertainty: Option<f64>) -> String {
        let (prefix, factor) = prefix_for(value.abs(), &self.unit);
        format!(
            "{}: {} {prefix}{}",
            self.name,
            with_u95(Some(value), uncertainty, factor),
            self.unit
        )
    }

    /// Steps of 1, 2 or 5, at least `room` times the plot's least spacing apart.
    pub(super) fn grid(&self, mut input: GridInput, room: f64) -> Vec<GridMark> {
        let (low, high) = input.bounds;
        input.base_step_size *= room;
        if self.is_logarithmic && high - low > 1.0 {
            let decades = low.max(-40.0).floor() as i32..=high.min(40.0).ceil() as i32;
            let marks = |decade: i32| {
                [(1.0_f64, 1.0), (2.0, 0.3), (5.0, 0.3)].map(|(digit, step_size)| GridMark {
                    value: f64::from(decade) + digit.log10(),
                    step_size,
                })
            };
            let is_wanted = |it: &GridMark| it.step_size == 1.0 || input.base_step_size < 0.32;
            return decades
                .flat_map(marks)
                .filter(|it| (low..=high).contains(&it.value))
                .filter(is_wanted)
                .collect();
        }
        let (from, to, least) = match self.is_logarithmic {
            true => (
                10_f64.powf(low),
                10_f64.powf(high),
                10_f64.powf(high) * 2.3 * input.base_step_size,
            ),
            false => (low, high, input.base_step_size),
        };
        let step = round_step(least);
        let multiples = (0..200).map(|n| ((from / step).ceil() + f64::from(n)) * step);
        let step_size = if self.is_logarithmic { input.base_step_size * 2.0 } else { step };
        multiples
            .take_while(|&it| it <= to)
            .map(|it| GridMark { value: self.to_plot(it), step_size })
            .collect()
    }

    fn label(&self, mark: GridMark, range: &RangeInclusive<f64>) -> String {
        if self.is_logarithmic {
            let value = 10_f64.powf(mark.value) * (1.0 + 1e-9);
            let width = 10_f64.powf(*range.end()) - 10_f64.powf(*range.start());
            let step = if range.end() - range.start() > 1.0 { value } else { width / 10.0 };
            return tick_label(value, 10_f64.powf(step.log10().floor()), value, &self.unit);
        }
        tick_label(
            mark.value,
            mark.step_size,
            range.start().abs().max(range.end().abs()),
            &self.unit,
        )
    }

    pub(super) fn hints(&self, is_horizontal: bool) -> AxisHints<'_> {
        let hints = match is_horizontal {
            true => AxisHints::new_x().label_spacing(40.0..=41.0),
            false => AxisHints::new_y().label_spacing(18.0..=19.0).min_thickness(58.0),
        };
        hints.label(&self.name).formatter(|mark, range| self.label(mark, range))
    }
}

/// The first of 1, 2 and 5 times a power of ten that is at least this.
pub fn round_step(least: f64) -> f64 {
    let decade = 10_f64.powf(least.log10().floor());
    decade * [1.0, 2.0, 5.0].into_iter().find(|digit| digit * decade >= least).unwrap_or(10.0)
}

#[cfg(test)]
mod tests {
    use super::tick_label;

    #[test]
    fn labels_have_a_prefix_and_tell_neighbours_apart() {
        assert_eq!(tick_label(0.0125, 0.0005, 0.02, "J"), "12.5 mJ");
        assert_eq!(tick_label(12.462, 0.002, 12.47, "V"), "12.462 V");
        assert_eq!(tick_label(-1e-25, 1e-6, 5e-6, "s"), "0 µs");
        assert_eq!(tick_label(0.995, 0.005, 1.0, ""), "0.995");
        assert_eq!(tick_label(2e11, 1e11, 4e11, "op/s"), "200 Gop/s");
    }
}
