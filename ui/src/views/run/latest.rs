//! The latest region of a command that is being monitored.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use egui::Ui;
use wattbench::jobs::{Feed, Region};

use crate::command_line::CommandLine;
use crate::job::Job;

/// The recording is written about twice a second.
const EVERY_S: f64 = 0.5;

#[derive(Default)]
pub struct Latest {
    feed: Option<(PathBuf, Arc<Mutex<Feed>>)>,
    job: Job<Vec<Region>>,
    asked_at_s: f64,
    words: Option<String>,
}

impl Latest {
    pub fn show(&mut self, ui: &mut Ui, capture: &Path) {
        if self.feed.as_ref().is_none_or(|(followed, _)| followed != capture) {
            let feed = Arc::new(Mutex::new(Feed::new(capture)));
            *self = Self { feed: Some((capture.to_owned(), feed)), ..Self::default() };
        }
        self.job.has_just_ended();
        if let Some(region) = self.job.value().and_then(|regions| regions.last()) {
            self.words = Some(format!("Latest region: {}.", region.words()));
        }
        let now_s = ui.input(|input| input.time);
        if let Some((_, feed)) = self
            .feed
            .clone()
            .filter(|_| !self.job.is_running() && now_s >= self.asked_at_s + EVERY_S)
        {
            self.asked_at_s = now_s;
            self.job.start(ui.ctx(), CommandLine::default(), move |control| {
                feed.lock().unwrap_or_else(PoisonError::into_inner).take(control)
            });
        }
        self.words.iter().for_each(|words| _ = ui.label(words));
    }
}
