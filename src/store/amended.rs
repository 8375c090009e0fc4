//! Changes to an open capture that stay in memory, so that a copy for others can be analysed as
//! they will see it.

use std::collections::HashMap;

use super::{Attachment, Capture, Manifest};
use crate::signal::secrets::WITHHELD;
use crate::signal::{Block, Column, Event};

#[derive(Debug, Default)]
pub struct Amendments {
    pub attachments: HashMap<Attachment, String>,
    pub events: Option<Vec<Event>>,
    /// The text of the notes' file, if there are notes.
    pub notes: Option<String>,
    /// Texts in the samples, each with what stands for it. Any other is withheld.
    pub texts: Option<HashMap<String, String>>,
    /// Each stream and channel whose numbers are left out.
    pub blanked: Vec<(usize, usize)>,
}

impl Amendments {
    pub(super) fn apply(&self, stream: usize, mut block: Block) -> Block {
        for (channel, column) in block.columns.iter_mut().enumerate() {
            match column {
                Column::Texts(texts) => {
                    let Some(public) = &self.texts else { continue };
                    for text in texts {
                        public.get(text).map_or(WITHHELD, String::as_str).clone_into(text);
                    }
                }
                _ if !self.blanked.contains(&(stream, channel)) => {}
                Column::Numbers(numbers) => numbers.fill(f64::NAN),
                Column::Integers(integers) => integers.fill(0),
                Column::Codes(_) => {}
            }
        }
        block
    }
}

impl Capture {
    /// The streams and their channels stay as many as they were.
    pub fn amend_manifest(&mut self, manifest: Manifest) {
        (self.contents, self.manifest) = (manifest.contents(), manifest);
    }
}
