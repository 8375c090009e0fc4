use std::path::PathBuf;

use serde::Serialize;

use super::ModelData;
use super::fit::MAX_VIF;
use crate::analysis::stats::known;
use crate::model::select::{self, Together};
use crate::model::{self, Data, Family, Recipe, Role};
use crate::signal::{Code, Control, Diagnostics, Error, Result, nearest};

/// How counters are chosen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum SelectionMethod {
    /// One at a time, each raising R² most
    #[default]
    R2,
    /// Those that follow the power in every workload, and do not repeat each other
    Correlation,
}

/// What [`model_select`] chooses from, and how.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ModelSelect {
    /// The table.
    pub data: ModelData,
    /// Whose R² counts; by default `vf` where there is a voltage and a frequency, and otherwise
    /// `mlr`.
    pub family: Option<Family>,
    /// How.
    pub method: SelectionMethod,
    /// The most counters.
    pub count: usize,
    /// The least correlation with the power.
    pub min_correlation: f64,
    /// A counter that correlates this much with a chosen one says nothing new.
    pub max_likeness: f64,
    /// Groups of counters that can be read in one run. One that is in none goes with any.
    pub together: Vec<Vec<String>>,
    /// Other machines' tables, in each of which a counter must follow the power too.
    pub portable: Vec<PathBuf>,
}

impl ModelSelect {
    /// Up to `count` counters by this method.
    pub fn new(table: impl Into<PathBuf>, method: SelectionMethod, count: usize) -> Self {
        Self {
            data: ModelData::new(table),
            family: None,
            method,
            count,
            min_correlation: 0.55,
            max_likeness: 0.9,
            together: Vec::new(),
            portable: Vec::new(),
        }
    }
}

/// A counter, and the model that it makes with those before it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SelectionStep {
    /// Its name, without its unit.
    pub counter: String,
    /// On the fitted rows.
    pub r2: Option<f64>,
    /// Of the counters so far; for `vf`, as events per cycle.
    pub mean_vif: Option<f64>,
}

/// How a counter follows the power.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CounterCorrelation {
    /// Its name.
    pub counter: String,
    /// Pearson's, over all rows.
    pub overall: Option<f64>,
    /// Within each of the workloads, where both vary.
    pub by_workload: Vec<Option<f64>>,
    /// Why it was dropped, if it was.
    pub dropped: Option<String>,
}

/// The result of [`model_select`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Selection {
    /// Whether the table is simulated.
    pub simulated: bool,
    /// Whose R² it is.
    pub family: Family,
    /// In the order of choice.
    pub steps: Vec<SelectionStep>,
    /// The strongest first.
    pub correlations: Vec<CounterCorrelation>,
    /// Their names.
    pub workloads: Vec<String>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

fn groups(data: &Data, groups: &[Vec<String>]) -> Result<Vec<Vec<usize>>> {
    let names = || data.inputs.iter().map(|it| it.name.as_str());
    let find = |name: &String| {
        names().position(|it| it == name).ok_or_else(|| {
            Error::input(
                format!("there is no counter `{name}` that varies"),
                format!("did you mean `{}`?", nearest(name, names()).unwrap_or_default()),
            )
        })
    };
    groups.iter().map(|group| group.iter().map(find).collect()).collect()
}

/// Chooses the counters for a model.
pub fn model_select(request: &ModelSelect, control: &Control) -> Result<Selection> {
    let mut diagnostics = Diagnostics::default();
    let mut data =
        request.data.open(&[], &mut diagnostics, control)?.data(None, &mut diagnostics)?;
    let has = |role| data.inputs.iter().any(|it| it.role == role);
    let family = request.family.unwrap_or(if has(Role::Voltage) && has(Role::Frequency) {
        Family::Vf
    } else {
        Family::Mlr
    });
    if !family.is_linear() || family == Family::Flops {
        return Err(Error::input(
            format!("counters are not chosen for `{}`", family.name()),
            "choose them with `mlr` or `vf`",
        ));
    } else if ![request.min_correlation, request.max_likeness]
        .iter()
        .all(|it| (0.0..=1.0).contains(it))
    {
        return Err(Error::input(
            "a limit of correlation is not from 0 to 1",
            "give one such as 0.55",
        ));
    }
    let recipe = Recipe::new(family);
    data.keep_inputs(|_, it| recipe.takes(it));
    model::prepare(&mut data, false, |it| recipe.needs(it), &mut diagnostics)?;
    let (correlated, by_correlation) =
        (select::correlations(&data), request.method == SelectionMethod::Correlation);
    let mut dropped = Vec::from_iter(
        correlated.iter().map(|it| it.weakness(request.min_correlation).filter(|_| by_correlation)),
    );
    for path in &request.portable {
        let other = ModelData {
            source: path.clone(),
            counters: Vec::new(),
            workloads: Vec::new(),
            ..request.data.clone()
        };
        let other =
            other.open(&[], &mut diagnostics, control)?.data(None, &mut Diagnostics::default())?;
        let theirs = select::correlations(&other);
        for (own, dropped) in correlated.iter().zip(&mut dropped).filter(|it| it.1.is_none()) {
            let same = theirs
                .iter()
                .find(|it| other.inputs[it.counter].name == data.inputs[own.counter].name);
            let why = same
                .map_or(Some("it is absent".to_owned()), |it| it.weakness(request.min_correlation));
            *dropped = why.map(|why| format!("in {}, {why}", other.name));
        }
    }
    let (together, mut chosen) =
        (Together { data: &data, groups: groups(&data, &request.together)? }, Vec::new());
    if by_correlation {
        for (it, dropped) in correlated.iter().zip(&mut dropped).filter(|it| it.1.is_none()) {
            *dropped = select::conflict(&together, &chosen, it.counter, request.max_likeness);
            chosen
                .extend((dropped.is_none() && chosen.len() < request.count).then_some(it.counter));
        }
        if correlated.iter().flat_map(|it| &it.by_workload).all(|it| it.is_nan()) {
            diagnostics.add(
                Code::TooFewRows,
                "no counter varies within a workload, so none was tested for consistency; a table \
                 of time slices would show it",
            );
        }
    } else {
        let candidates = Vec::from_iter(
            correlated.iter().zip(&dropped).filter(|it| it.1.is_none()).map(|it| it.0.counter),
        );
        while chosen.len() < request.count
            && let Some(next) = select::next_by_r2(&together, family, &candidates, &chosen)?
        {
            control.step("choosing", chosen.len(), request.count)?;
            chosen.push(next);
        }
    }
    if chosen.len() < request.count {
        diagnostics.add(
            Code::Collinear,
            format!(
                "only {} of {} counters could be chosen; the others are too weak, repeat these, or \
             cannot be read with them",
                chosen.len(),
                request.count
            ),
        );
    }
    let step = |count: usize| {
        Ok(SelectionStep {
            counter: data.inputs[chosen[count - 1]].name.clone(),
            r2: select::r2(&data, family, &chosen[..count])?,
            mean_vif: select::mean_vif(&data, family, &chosen[..count]),
        })
    };
    let steps = (1..=chosen.len()).map(step).collect::<Result<Vec<_>>>()?;
    if let Some(step) = steps.iter().find(|it| it.mean_vif.is_some_and(|vif| vif > MAX_VIF)) {
        diagnostics.add(
            Code::Collinear,
            format!(
                "with `{}` the mean VIF passes {MAX_VIF}, so the coefficients become unstable",
                step.counter
            ),
        );
    }
    let correlations = correlated.iter().zip(dropped).map(|(it, dropped)| CounterCorrelation {
        counter: data.inputs[it.counter].name.clone(),
        overall: known(it.overall),
        by_workload: it.by_workload.iter().map(|&it| known(it)).collect(),
        dropped,
    });
    Ok(Selection {
        simulated: data.simulated,
        family,
        steps,
        correlations: correlations.collect(),
        workloads: data.workloads.clone(),
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}
