//! What of a capture's text goes into a dataset, a report or a trace. All three are made from a
//! capture that was changed here, in memory, so nothing that is withheld can reach them.

mod aliases;
mod allowed;
mod message;
mod screen;

use std::collections::{BTreeSet, HashSet};

use serde::Serialize;

use self::aliases::Aliases;
use self::screen::Screen;
use crate::signal::secrets::without_secrets;
use crate::signal::{Column, Result, Source, Storage};
use crate::store::Capture;

/// A text that is published, and that a person or another program wrote.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct FreeText {
    /// Where it is from, such as `events.name` or `plan.kernels.file`.
    pub place: String,
    /// As it is published.
    pub text: String,
}

/// What is published of the captures' text, and what is not.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Disclosure {
    /// Each text that is published, in order of place.
    pub free_text: BTreeSet<FreeText>,
    /// The places from which text is withheld.
    pub withheld: BTreeSet<String>,
}

impl Disclosure {
    pub(crate) fn add(&mut self, place: &str, text: &str) {
        self.free_text.insert(FreeText { place: place.to_owned(), text: text.to_owned() });
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.free_text.extend(other.free_text);
        self.withheld.extend(other.withheld);
    }

    /// Each place with its texts.
    pub fn by_place(&self) -> Vec<(&str, Vec<&str>)> {
        let all = Vec::from_iter(&self.free_text);
        let places = all.chunk_by(|one, other| one.place == other.place);
        places.map(|of| (&*of[0].place, of.iter().map(|it| &*it.text).collect())).collect()
    }
}

#[derive(Debug, Default)]
pub struct Privacy {
    aliases: Aliases,
    includes_free_text: bool,
}

impl Privacy {
    /// The captures are read only if `is_anonymous`.
    pub fn new(
        is_anonymous: bool,
        includes_free_text: bool,
        captures: impl Iterator<Item = Result<Capture>>,
    ) -> Result<Self> {
        Ok(Self { aliases: Aliases::new(is_anonymous, captures)?, includes_free_text })
    }

    pub fn is_anonymous(&self) -> bool {
        self.aliases.is_anonymous()
    }

    /// A name from outside a capture, such as its folder's, as it may be published.
    pub fn name(&self, name: &str) -> String {
        self.aliases.anonymous(&without_secrets(name))
    }

    /// Changes the capture in memory, so that its analysis holds nothing private either. `power` is
    /// the address of one of its channels, which changes with it.
    pub fn apply(&self, capture: &mut Capture, power: Option<&mut String>) -> Result<Disclosure> {
        let screen = Screen::new(self, capture);
        if let Some(power) = power {
            *power = screen.address(power);
        }
        screen.apply(capture)
    }
}

/// The first `most` distinct texts among the samples, each after its channel's name.
fn sample_texts(capture: &Capture, most: usize) -> Result<Vec<(String, String)>> {
    let (mut found, mut seen) = (Vec::new(), HashSet::new());
    for (stream, about) in capture.contents().streams.iter().enumerate() {
        let has_texts = about.channels.iter().any(|it| it.storage == Storage::Text);
        for block in (0..capture.block_count(stream)).filter(|_| has_texts) {
            let columns = capture.read_block(stream, block)?.columns;
            for (channel, column) in about.channels.iter().zip(columns) {
                let Column::Texts(mut texts) = column else { continue };
                texts.dedup();
                let cells = texts.into_iter().map(|text| (channel.name.clone(), text));
                found.extend(cells.filter(|cell| seen.insert(cell.clone())));
            }
            if found.len() >= most {
                found.truncate(most);
                return Ok(found);
            }
        }
    }
    Ok(found)
}
