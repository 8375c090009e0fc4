//! A model's results as tables of text, for the command line and the app alike.

use crate::jobs::model::{
    FitReport, KernelFeatures, ModelValidation, OnlineReport, Predictions, Scenario, Scenarios,
    Score, Selection,
};
pub use crate::model::tables::sheet::{Sheet, errors, percent, workloads};
use crate::signal::numbers::{quantity, significant, with_u95};

fn pairs(
    headings: [&'static str; 2],
    rows: impl IntoIterator<Item = (String, Option<String>)>,
) -> Sheet {
    Sheet {
        headings: headings.into(),
        rows: rows.into_iter().filter_map(|(name, value)| Some(vec![name, value?])).collect(),
    }
}

fn percents<const N: usize>(
    rows: [(&str, Option<f64>); N],
) -> impl Iterator<Item = (String, Option<String>)> {
    rows.map(|(name, value)| (name.to_owned(), value.map(|_| percent(value)))).into_iter()
}

impl FitReport {
    #[doc(hidden)]
    pub fn sheets(&self) -> Vec<Sheet> {
        let held_out = self
            .held_out_method
            .as_ref()
            .map_or("HELD OUT".to_owned(), |it| format!("HELD OUT, by {it}"));
        let errors = percents([
            ("  as a geometric mean over workloads", self.held_out.map(|it| it.geomean_pct)),
            ("  of `mlr`, leaving out one at a time", self.mape_mlr_pct),
            ("  of a constant", self.mape_constant_pct),
            ("on unseen intervals of the training workloads", self.mape_unseen_rows_pct),
            ("in sample, which flatters", Some(self.mape_fit_pct)),
            ("of the raw built-in sensor", self.mape_sensor_pct),
            ("the reference's own u95", self.reference_u95_pct),
        ]);
        let watts = |it: f64| format!("{} W", significant(Some(it), 4));
        let facts = [
            ("family", Some(self.family.name())),
            ("rows", Some(self.rows.to_string())),
            ("R², in sample", Some(format!("{:.4}", self.r2))),
            ("adjusted", self.adj_r2.map(|it| format!("{it:.4}"))),
            (
                "models of single parts",
                (!self.parts.is_empty()).then(|| self.parts.len().to_string()),
            ),
            ("dynamic power, on average", self.split.map(|it| watts(it.dynamic_w))),
            ("static power", self.split.map(|it| watts(it.static_w))),
            ("base power", self.flops.map(|it| watts(it.base_w))),
            (
                "each operation",
                self.flops.and_then(|it| it.joules_per_operation).map(|it| quantity(it, "J")),
            ),
            (
                "an idle thread, of a working one",
                self.flops.and_then(|it| it.idle_thread_share).map(|it| percent(Some(100.0 * it))),
            ),
        ];
        let term = |it: &crate::jobs::model::ModelTerm| {
            vec![
                it.name.clone(),
                format!("{:.4e}", it.coefficient),
                it.stderr_hc3.map_or("-".to_owned(), |it| format!("{it:.2e}")),
                significant(it.vif, 3),
            ]
        };
        let terms = self.family.is_linear().then(|| Sheet {
            headings: vec!["term", "coefficient", "HC3 error", "VIF"],
            rows: self.terms.iter().map(term).collect(),
        });
        let first = [(held_out, Some(percent(self.mape_held_out_pct)))].into_iter().chain(errors);
        [
            pairs(["mean error", ""], first),
            pairs(["model", ""], facts.map(|it| (it.0.to_owned(), it.1))),
        ]
        .into_iter()
        .chain(terms)
        .collect()
    }
}

impl ModelValidation {
    #[doc(hidden)]
    pub fn sheets(&self) -> Vec<Sheet> {
        let kinds = [
            ("HELD OUT", &self.held_out),
            ("training workloads", &self.training),
            ("not known if trained on", &self.unstated),
        ];
        let rows = |(name, score): (&str, &Option<Score>)| {
            let rows = score.iter().flat_map(|it| {
                [
                    (name, Some(it.errors)),
                    ("  the raw built-in sensor", it.sensor),
                    ("  a constant", it.constant),
                ]
            });
            Vec::from_iter(rows.filter_map(|(name, errors)| Some((name.to_owned(), errors?))))
        };
        let own = self
            .reference_u95_pct
            .map_or("not known".to_owned(), |_| percent(self.reference_u95_pct));
        let within =
            percents([("rows within their interval", self.within_interval.map(|it| 100.0 * it))]);
        vec![
            errors("", kinds.into_iter().flat_map(rows)),
            pairs(
                ["reference", ""],
                [("its own u95".to_owned(), Some(own))].into_iter().chain(within),
            ),
        ]
    }
}

impl Predictions {
    #[doc(hidden)]
    pub fn sheet(&self, most: usize) -> Sheet {
        let row = |row: usize| {
            vec![
                self.workloads[row].clone(),
                with_u95(self.power_w[row], self.u95_w[row], 1.0),
                self.outside[row].join(", "),
            ]
        };
        Sheet {
            headings: vec!["workload", "power [W]", "outside the training range"],
            rows: (0..self.power_w.len().min(most)).map(row).collect(),
        }
    }
}

impl Scenarios {
    #[doc(hidden)]
    pub fn sheet(&self) -> Sheet {
        let label = |it: &Scenario| {
            format!("{}: {}", if it.held_out { "HELD OUT" } else { "not held out" }, it.name)
        };
        errors("scenario", self.scenarios.iter().filter_map(|it| Some((label(it), it.errors?))))
    }
}

impl Selection {
    #[doc(hidden)]
    pub fn sheets(&self) -> Vec<Sheet> {
        let steps = self
            .steps
            .iter()
            .map(|it| vec![it.counter.clone(), significant(it.r2, 4), significant(it.mean_vif, 3)]);
        let correlations = self.correlations.iter().map(|it| {
            vec![
                it.counter.clone(),
                it.overall.map_or("-".to_owned(), |it| format!("{it:.2}")),
                it.dropped.clone().unwrap_or_default(),
            ]
        });
        vec![
            Sheet { headings: vec!["chosen", "R², in sample", "mean VIF"], rows: steps.collect() },
            Sheet { headings: vec!["counter", "correlation", ""], rows: correlations.collect() },
        ]
    }
}

impl OnlineReport {
    #[doc(hidden)]
    pub fn sheets(&self) -> Vec<Sheet> {
        let [slice, sample] = [self.slice_s, self.rate_hz.recip()]
            .map(|it| format!("against the instrument, in {}", quantity(it, "s")));
        let errors = percents([
            (&slice, self.mape_pct),
            ("  of the raw sensor", self.mape_sensor_pct),
            (&sample, self.mape_sample_pct),
            ("against the sensor's later readings", self.mape_readings_pct),
            ("the instrument's own u95", self.reference_u95_pct),
        ]);
        let facts = [
            ("first fit after", quantity(self.fits_s[0], "s")),
            ("refits", (self.fits_s.len() - 1).to_string()),
            ("estimates", quantity(self.rate_hz, "Hz")),
            ("of one core", percent(Some(100.0 * self.cpu_share))),
        ];
        let sizes = self
            .sample_sizes
            .iter()
            .map(|it| (it.readings.to_string(), Some(percent(Some(it.mape_pct)))));
        vec![
            pairs(["mean error, after learning", ""], errors),
            pairs(["online model", ""], facts.map(|it| (it.0.to_owned(), Some(it.1)))),
            pairs(["readings, with no refit", "mean error"], sizes),
        ]
    }
}

impl KernelFeatures {
    #[doc(hidden)]
    pub fn sheets(&self) -> Vec<Sheet> {
        let (it, count) = (&self.features, |it: Option<u32>| {
            Some(it.map_or("-".to_owned(), |it| it.to_string()))
        });
        let share = |it: Option<f64>| Some(percent(it.map(|it| 100.0 * it)));
        let rows = [
            ("predicted power [W]", self.power_w.map(|_| with_u95(self.power_w, self.u95_w, 1.0))),
            ("  the model's held-out error", self.power_w.map(|_| percent(self.mape_held_out_pct))),
            ("kernel", Some(it.kernel.clone())),
            ("occupancy", share(it.occupancy)),
            ("blocks on a processor", count(it.blocks_per_sm)),
            ("  limited by", it.limited_by.clone()),
            ("registers", count(it.registers)),
            ("shared memory [B]", count(Some(it.shared_bytes))),
            ("register utilisation", share(it.register_utilisation)),
            ("shared utilisation", share(it.shared_utilisation)),
            ("global utilisation", share(it.global_utilisation)),
            ("compute to memory, in cycles", Some(significant(it.compute_to_memory, 4))),
        ];
        vec![pairs(["feature", ""], rows.map(|it| (it.0.to_owned(), it.1)))]
    }
}
