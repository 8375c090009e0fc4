use serde::Serialize;

use super::{Analysis, Analyze, BudgetTable, Control, Coverage, Error, Figures, Ratio, Result};
use crate::analysis::pipeline::analyze::analyze;
use crate::signal::{Diagnostics, nearest};

/// Which energies [`budget`] breaks down.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Budget {
    /// The analysis that they come from.
    pub analyze: Analyze,
    /// One kernel's name; by default all.
    pub kernel: Option<String>,
    /// One call in place of the kernels, counted from 1 in order of time.
    pub call: Option<usize>,
    /// A kernel that each energy is also divided by.
    pub against: Option<String>,
}

impl Budget {
    /// Of every kernel in this analysis.
    pub fn new(analyze: Analyze) -> Self {
        Self { analyze, ..Self::default() }
    }
}

/// One energy, and what its uncertainty is made of.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct EnergyBudget {
    /// The kernel's.
    pub name: String,
    /// The energy.
    pub energy_j: Option<f64>,
    /// Of the energy.
    pub u95_j: Option<f64>,
    /// Its part above idle.
    pub above_idle_j: Option<f64>,
    /// Of that part.
    pub above_idle_u95_j: Option<f64>,
    /// With each term's sources.
    pub budget: Option<BudgetTable>,
    /// To the kernel that was named for that.
    pub ratio: Option<Ratio>,
}

/// The result of [`budget`].
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Budgets {
    /// As in [`Analysis`].
    pub simulated: bool,
    /// As in [`Analysis`].
    pub coverage: Coverage,
    /// The kernel that the ratios are to.
    pub against: Option<String>,
    /// Those that were asked for.
    pub energies: Vec<EnergyBudget>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

fn named<'a>(analysis: &'a Analysis, name: &str) -> Result<&'a Figures> {
    let kernels = analysis.all_kernels();
    kernels.iter().find(|it| it.1.name == name).map(|it| &it.1.figures).ok_or_else(|| {
        let hint = nearest(name, kernels.iter().map(|it| it.1.name.as_str())).unwrap_or_default();
        Error::input(
            format!("the capture has no kernel `{name}`"),
            format!("did you mean `{hint}`?"),
        )
    })
}

/// Analyses a capture, and gives the whole uncertainty budget of its energies.
pub fn budget(request: &Budget, control: &Control) -> Result<Budgets> {
    let analysis = analyze(&request.analyze, control)?;
    let against = request.against.as_ref().map(|name| named(&analysis, name)).transpose()?;
    let wanted: Vec<(&String, &Figures)> = match (request.call, &request.kernel) {
        (Some(number), _) => {
            let call = analysis.regions.get(number.wrapping_sub(1));
            let absent = || {
                Error::input(
                    format!("there is no call {number}"),
                    format!("give a number from 1 to {}", analysis.regions.len()),
                )
            };
            vec![call.map(|it| (&it.name, &it.figures)).ok_or_else(absent)?]
        }
        (None, Some(name)) => vec![(name, named(&analysis, name)?)],
        (None, None) => {
            analysis.all_kernels().into_iter().map(|(_, it)| (&it.name, &it.figures)).collect()
        }
    };
    let energy = |(name, figures): (&String, &Figures)| EnergyBudget {
        name: name.clone(),
        energy_j: figures.energy_j,
        u95_j: figures.u95_j,
        above_idle_j: figures.above_idle_j,
        above_idle_u95_j: figures.above_idle_u95_j,
        budget: figures.budget(),
        ratio: against
            .filter(|other| !std::ptr::eq(*other, figures))
            .and_then(|other| figures.ratio_to(other)),
    };
    let energies = wanted.into_iter().map(energy).collect();
    Ok(Budgets {
        simulated: analysis.simulated,
        coverage: analysis.coverage,
        against: request.against.clone(),
        energies,
        warnings: analysis.warnings,
        diagnostics: analysis.diagnostics,
    })
}
