//! Which monitored captures are repeats of one workload, so that none is both trained on and held
//! out.

use std::sync::LazyLock;

use regex::Regex;

use crate::signal::secrets::pattern;
use crate::store::Capture;

static REPEAT_NUMBER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)[-_. ]*(?:(?:run|rep|repeat|seed)[-_. ]*)?\d+$"));

/// For each named capture, the name of the first that ran the same command. Where the command is
/// not known, that is its own name without a number at its end.
pub fn of_captures<'a>(named: impl Iterator<Item = (&'a str, &'a Capture)>) -> Vec<Option<String>> {
    let mut first = std::collections::HashMap::new();
    let workload = |(name, capture): (&'a str, &'a Capture)| {
        let manifest = capture.manifest();
        let command = manifest.monitored.as_ref()?.command.as_ref();
        let kept = manifest.exported.as_ref().and_then(|it| it.choices.get("workload")?.as_str());
        Some(match (kept, command.and_then(|command| command.fingerprint.as_ref())) {
            (Some(workload), _) => workload.to_owned(),
            (None, Some(fingerprint)) => first.entry(fingerprint).or_insert(name).to_owned(),
            (None, None) => match REPEAT_NUMBER.replace(name, "") {
                stem if stem.is_empty() => "command".to_owned(),
                stem => stem.into_owned(),
            },
        })
    };
    named.map(workload).collect()
}
