//! `wattbench-ui [CAPTURE]` opens the window.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use wattbench::jobs::{self, Control};
use wattbench_ui::{App, Settings};

/// Wattbench's desktop app
#[derive(Parser)]
#[command(name = "wattbench-ui", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    /// A capture, bench file or plan to open, or a table to import
    capture: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Serve a bench host over standard input and output; a run on this machine starts this
    Agent,
}

fn agent() -> ! {
    let control = Control::default();
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        let _ = signal_hook::flag::register(signal, control.cancel_flag());
    }
    let served = jobs::agent(io::stdin(), io::stdout(), None, &control);
    if let Err(error) = &served {
        eprintln!("error: {error}");
    }
    // The driver's exit handlers would wait for a kernel that hangs.
    signal_hook::low_level::exit(served.is_err().into())
}

fn main() -> ExitCode {
    wattbench::view::survive_size_limit();
    let Arguments { capture, command } = Arguments::parse();
    if let Some(Command::Agent) = command {
        agent();
    }
    let viewport = egui::ViewportBuilder::default()
        .with_app_id("wattbench")
        .with_inner_size([1280.0, 720.0])
        .with_min_inner_size([960.0, 540.0]);
    let options = eframe::NativeOptions { viewport, ..Default::default() };
    let create = |creation: &eframe::CreationContext<'_>| {
        let stored = creation.storage.and_then(|it| eframe::get_value(it, eframe::APP_KEY));
        let settings: Settings = stored.unwrap_or_default();
        let mut app = App::new(&creation.egui_ctx, settings, std::env::current_exe().ok());
        app.receive(capture.into_iter().collect());
        Ok(Box::new(app) as Box<dyn eframe::App>)
    };
    match eframe::run_native("Wattbench", options, Box::new(create)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!(
                "error: cannot open a window: {error}\n  it needs a display with OpenGL; the \
                 `wattbench` command does every job without one"
            );
            ExitCode::FAILURE
        }
    }
}
