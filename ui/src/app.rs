//! The app's state, and what happens to it between frames.

use std::path::{Path, PathBuf};

use egui::{Context, Ui};
use wattbench::jobs::Analyze;
use wattbench::view::{Draft, is_capture, is_dataset};

use crate::capture::{Opened, Slot};
use crate::files::{Document, Saver};
use crate::recording::News;
use crate::settings::{Settings, remember};
use crate::shell::Shell;
use crate::theme;
use crate::views::{BenchViews, CaptureViews, View};
use crate::workspace::{Action, Workspace};

/// The whole window.
pub struct App {
    pub(crate) workspace: Workspace,
    pub(crate) view: View,
    pub(crate) bench_views: BenchViews,
    pub(crate) capture: Option<(Opened, CaptureViews)>,
    pub(crate) shell: Shell,
    saver: Saver,
    /// The view to leave for the results when they come, if the user is still there.
    waits_in: Option<View>,
}

impl App {
    /// `agent` is the program to start for a run on this machine's card.
    pub fn new(ctx: &Context, settings: Settings, agent: Option<PathBuf>) -> Self {
        theme::install(ctx);
        Self {
            workspace: Workspace::new(settings, agent),
            view: View::Start,
            bench_views: BenchViews::default(),
            capture: None,
            shell: Shell::default(),
            saver: Saver::default(),
            waits_in: None,
        }
    }

    /// Takes files as if they were dropped on the window.
    pub fn receive(&mut self, paths: Vec<PathBuf>) {
        self.workspace.ask(Action::Receive(paths));
    }

    /// One frame.
    pub fn draw(&mut self, ui: &mut Ui) {
        let ctx = ui.ctx().clone();
        self.take_input(&ctx);
        self.update(&ctx);
        self.show_shell(ui);
        egui::CentralPanel::no_frame().show(ui, |ui| {
            ui.painter().rect_filled(ui.max_rect(), 0, ui.visuals().panel_fill);
            self.show_view(ui);
        });
        if let Some(path) = self.saver.show(&ctx) {
            self.workspace.ask(Action::Notice(format!("Saved {}", path.display())));
        }
        self.show_dialogs(&ctx);
        self.capture.iter_mut().for_each(|(opened, _)| opened.pictures.end_frame());
        if !self.workspace.actions.is_empty() {
            ctx.request_repaint();
        }
    }

    /// The view that is shown.
    pub fn view(&self) -> View {
        self.view
    }

    /// Whether the open capture's analysis has ended, in results or a refusal.
    pub fn is_analysed(&self) -> bool {
        self.capture.as_ref().is_some_and(|(opened, _)| opened.inspection().is_some())
    }

    /// The time that the trace's latest picture covers, and the blocks that it has yet to read.
    pub fn trace_drawn(&self) -> Option<(std::ops::Range<f64>, usize)> {
        let picture = self.capture.as_ref()?.0.pictures.latest(Slot::Main)?;
        Some((picture.request.range_s.clone(), picture.unread))
    }

    fn open(&mut self, ctx: &Context, path: &Path) {
        self.capture = Some((Opened::new(ctx, Analyze::new(path)), CaptureViews::default()));
        self.waits_in = None;
        if is_capture(path) || is_dataset(path) {
            remember(&mut self.workspace.settings.recent, path.to_owned());
        }
    }

    fn take_file(&mut self, ctx: &Context, path: PathBuf) {
        let is_toml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        // A dialog for files can only pick something inside a capture.
        let capture = path.ancestors().take(2).find(|&it| is_capture(it) || is_dataset(it));
        if let Some(capture) = capture.or((!is_toml && !path.is_file()).then_some(&path)) {
            self.open(ctx, capture);
            self.view = View::Trace;
        } else if is_toml {
            let tree = Draft::read(&path)
                .ok()
                .and_then(|it| it.text.parse::<toml_edit::DocumentMut>().ok());
            let has = |key| tree.as_ref().is_some_and(|tree| tree.contains_key(key));
            if has("kernels") {
                self.workspace.plan.replace(Document::read(&path));
                self.view = View::Run;
            } else if let Some((_, views)) = self.capture.as_mut().filter(|_| has("rails")) {
                views.circuit.take_file(&path);
                self.view = View::Circuit;
            } else {
                self.workspace.bench.replace(Document::read(&path));
                self.view = View::Bench;
            }
        } else {
            self.bench_views.start.import.add(path);
            self.view = View::Start;
        }
    }

    fn perform(&mut self, ctx: &Context, action: Action) {
        match (action, &mut self.capture) {
            (Action::Go(view), _) => self.view = view,
            (Action::Receive(paths), _) => {
                let paths = paths.into_iter().filter_map(|path| std::path::absolute(path).ok());
                paths.for_each(|path| self.take_file(ctx, path));
            }
            (Action::Open(path), _) => {
                self.open(ctx, &path);
                self.view = View::Trace;
            }
            (Action::Reload, Some((opened, views))) => {
                *opened = Opened::new(ctx, opened.options.clone());
                views.forget_analysis();
                views.contents.forget_info();
            }
            (Action::ShowTime(range_s), Some((_, views))) => {
                views.trace.show_time(range_s);
                self.view = View::Trace;
            }
            (Action::ShowCalls(kind, name), Some((opened, views))) => {
                views.trace.show_calls(opened, kind, &name);
                self.view = View::Trace;
            }
            (Action::Save(saving), _) => self.saver.ask(saving),
            (Action::Notice(text), _) => self.shell.notice = text,
            (Action::Reload | Action::ShowTime(_) | Action::ShowCalls(..), None) => {}
        }
    }

    fn follow_recording(&mut self, ctx: &Context) {
        let Some(news) = self.workspace.recording.news() else { return };
        let (out, job) = (self.workspace.recording.out.clone(), &self.workspace.recording.job);
        let went_well = job.value().is_some();
        let is_open = self.capture.as_ref().is_some_and(|(opened, _)| opened.path == out);
        // The end does not take away another capture that the user has turned to.
        if !is_open && (matches!(news, News::Began) || self.view == View::Run) {
            self.open(ctx, &out);
        } else if is_open && self.workspace.recording.resumes {
            self.perform(ctx, Action::Reload);
        }
        if matches!(news, News::Ended) && went_well {
            self.waits_in = Some(View::Run);
            self.shell.notice = format!("Recorded {}", out.display());
        }
    }

    fn update(&mut self, ctx: &Context) {
        let view = self.view;
        self.workspace.remember_files();
        self.bench_views.update(&mut self.workspace, view);
        self.follow_recording(ctx);
        for action in std::mem::take(&mut self.workspace.actions) {
            self.perform(ctx, action);
        }
        let Some((opened, views)) = &mut self.capture else { return };
        if opened.update(ctx, &self.workspace.certificates) {
            views.forget_analysis();
        }
        let has_nothing =
            opened.outline.as_ref().is_some_and(|it| !it.is_growing && !it.has_events);
        if (has_nothing || opened.analysis.outcome.is_some())
            && self.waits_in.take() == Some(self.view)
        {
            self.view = match opened.refusal() {
                _ if has_nothing => View::Trace,
                Some(_) if !opened.is_monitored() => View::Alignment,
                _ => View::Results,
            };
        }
    }
}

impl eframe::App for App {
    /// Also runs while the window is hidden.
    fn logic(&mut self, ctx: &Context, _: &mut eframe::Frame) {
        self.guard_closing(ctx);
    }

    fn ui(&mut self, ui: &mut Ui, _: &mut eframe::Frame) {
        self.draw(ui);
    }

    fn save(&mut self, storage: &mut dyn eframe::Storage) {
        eframe::set_value(storage, eframe::APP_KEY, &self.workspace.settings);
    }

    fn on_exit(&mut self, _: Option<&eframe::glow::Context>) {
        self.workspace.recording.job.finish();
    }
}
