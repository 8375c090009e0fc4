//! What Ctrl-C and the system's signals do. Those of `monitor` are its command's.

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;
use wattbench::jobs::Control;

/// The first Ctrl-C lets the job close its capture; a second ends the program at once.
pub fn cancel_on_interrupt(control: &Control) {
    for signal in [SIGINT, SIGTERM] {
        // Without a handler the signal kills the program, which a capture also survives.
        let _ = flag::register_conditional_shutdown(signal, 1, control.cancel_flag())
            .and_then(|_| flag::register(signal, control.cancel_flag()));
    }
    // A closing terminal may send several, and under `nohup` a night's run goes on.
    #[cfg(unix)]
    if !wattbench::view::is_ignored(signal_hook::consts::SIGHUP) {
        let _ = flag::register(signal_hook::consts::SIGHUP, control.cancel_flag());
    }
}

/// An agent may be sent several at once, and always ends within seconds.
pub fn cancel_agent(control: &Control) {
    for signal in [SIGINT, SIGTERM] {
        let _ = flag::register(signal, control.cancel_flag());
    }
}
