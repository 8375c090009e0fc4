use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use serde::Serialize;

use crate::analysis::profile::{Profile, Profiled};
use crate::analysis::sensors::state::Counter;
use crate::formats::{DecimalMark, Metric, read_metrics};
use crate::signal::strict_toml::FORMAT;
use crate::signal::{
    Code, Control, Diagnostics, Error, Event, KERNEL, LaunchShape, Result, Source, TRACED,
};
use crate::store::{Attachment, Capture};

/// What [`add_counters`] reads.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AddCounters {
    /// A capture with kernels.
    pub capture: PathBuf,
    /// The output of `ncu --csv`. Several, with different metrics, are merged.
    pub files: Vec<PathBuf>,
    /// Needed only where the numbers allow both marks.
    pub decimal: Option<DecimalMark>,
    /// Whether to replace the counters that the capture has.
    pub force: bool,
}

impl AddCounters {
    /// Adds these files with the defaults.
    pub fn new(
        capture: impl Into<PathBuf>,
        files: impl IntoIterator<Item = impl Into<PathBuf>>,
    ) -> Self {
        Self {
            capture: capture.into(),
            files: files.into_iter().map(Into::into).collect(),
            decimal: None,
            force: false,
        }
    }
}

/// What [`add_counters`] stored.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct CountersAdded {
    /// The launches that were profiled.
    pub launches: u64,
    /// The number of different metrics.
    pub metrics: usize,
    /// The names of the capture's kernels that now have counters.
    pub kernels: Vec<String>,
    /// Reasons for caution.
    pub warnings: Vec<String>,
    /// The warnings and the notes, each with its code and remedy.
    pub diagnostics: Diagnostics,
}

/// One function in one shape: its launches, and each metric's sum and count.
#[derive(Default)]
struct Tally {
    launches: HashSet<(usize, String)>,
    sums: std::collections::BTreeMap<(String, Option<String>), (f64, f64)>,
}

fn read_profile(
    request: &AddCounters,
    diagnostics: &mut Diagnostics,
    control: &Control,
) -> Result<Profile> {
    let mut tallies = HashMap::<(String, Option<LaunchShape>), Tally>::new();
    for (number, file) in request.files.iter().enumerate() {
        read_metrics(
            file,
            request.decimal,
            diagnostics,
            control,
            |Metric { launch, function, shape, name, unit, value }| {
                let tally = tallies.entry((function, shape)).or_default();
                tally.launches.insert((number, launch));
                let (sum, count) = tally.sums.entry((name, unit)).or_default();
                (*sum, *count) = (*sum + value, *count + 1.0);
            },
        )?;
    }
    let mean = |((name, unit), (sum, count)): ((String, _), (f64, f64))| Counter {
        name: format!("ncu:{name}"),
        unit,
        value: Some(sum / count),
        missing: None,
        measurand: None,
    };
    let profiled = |((function, shape), Tally { launches, sums })| Profiled {
        function,
        shape,
        launches: launches.len() as u64,
        counters: sums.into_iter().map(mean).collect(),
    };
    let mut kernels: Vec<Profiled> = tallies.into_iter().map(profiled).collect();
    kernels
        .sort_by_key(|it| (it.function.clone(), it.shape.map(|shape| (shape.grid, shape.block))));
    Ok(Profile { format: FORMAT, kernels })
}

/// The counters that the capture carries, if any.
pub(crate) fn applied_profile(capture: &Capture) -> Result<Option<Profile>> {
    capture.attachment(Attachment::Counters)?.map(|document| document.parse()).transpose()
}

pub(crate) fn counters_of<'a>(
    profile: &'a Profile,
    event: &Event,
) -> Result<&'a [Counter], &'static str> {
    let work = event.details.work.as_deref();
    profile.counters_of(
        work.and_then(|work| work.function.as_deref()).unwrap_or(&event.name),
        work.and_then(|work| work.shape),
    )
}

/// Stores Nsight Compute's counters in a capture, and [`analyze`](crate::jobs::analyze()) then gives
/// them with each kernel of the same function, grid and block.
pub fn add_counters(request: &AddCounters, control: &Control) -> Result<CountersAdded> {
    let (capture, _unchanging) = Capture::open_to_change(&request.capture)?;
    let mut diagnostics = Diagnostics::default();
    let profile = read_profile(request, &mut diagnostics, control)?;
    let (events, mut seen, mut kernels, mut unmatched) =
        (capture.events()?, HashSet::new(), Vec::new(), Vec::new());
    for event in events
        .iter()
        .filter(|event| [KERNEL, TRACED].contains(&event.kind.as_str()) && seen.insert(&event.name))
    {
        match counters_of(&profile, event) {
            Ok(_) => kernels.push(event.name.clone()),
            Err(why) => unmatched.push(format!("`{:.60}`: {why}", event.name)),
        }
    }
    let first = unmatched.first().map_or("it has no kernels", String::as_str);
    if kernels.is_empty() {
        let profiled = profile
            .kernels
            .first()
            .map_or("no metrics".to_owned(), |it| format!("such kernels as `{:.60}`", it.function));
        return Err(Error::input(
            format!(
                "the counters fit none of the capture's kernels ({first}); the profile has \
                 {profiled}"
            ),
            "profile the same kernels, with the same grid and block",
        ));
    } else if !unmatched.is_empty() {
        diagnostics.add(
            Code::CountersUnmatched,
            format!("{} kernel(s) get no counters, such as {first}", unmatched.len()),
        );
    }
    let text = toml::to_string(&profile).map_err(|error| {
        Error::input(format!("the counters cannot be stored: {error}"), "profile fewer metrics")
    })?;
    Attachment::Counters.write(capture.root(), &text, request.force)?;
    let metrics: HashSet<_> =
        profile.kernels.iter().flat_map(|it| &it.counters).map(|it| (&it.name, &it.unit)).collect();
    Ok(CountersAdded {
        launches: profile.kernels.iter().map(|it| it.launches).sum(),
        metrics: metrics.len(),
        kernels,
        warnings: diagnostics.warnings(),
        diagnostics,
    })
}
