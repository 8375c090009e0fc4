//! Notices that an instrument is lost or back, on a thread of its own, since a driver may be waiting
//! for an answer that never comes.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Driver;
use crate::signal::{Control, HostClock, Outage, seconds_between};

/// An instrument is lost once its next samples are this late.
const OVERDUE_S: f64 = 1.0;

/// A meter's updates come up to a quarter late.
const LATEST_PERIODS: f64 = 1.25;

const LOOK_EVERY: Duration = Duration::from_millis(50);

/// Of a longer time between two looks, the program itself was stopped for the rest.
const LONGEST_LOOK: Duration = Duration::from_millis(250);

#[derive(Default)]
struct State {
    /// The host's time of the latest samples. Absent while none are expected.
    heard_ns: Option<i64>,
    /// The time since then that was watched. A virtual clock may leap.
    watched_s: f64,
    outage: Option<Outage>,
}

/// Whether one instrument delivers. Its reader tells it, and a [`Lookout`] asks.
pub struct Presence {
    name: String,
    clock: Arc<dyn HostClock>,
    allowed_silence_s: f64,
    state: Mutex<State>,
}

impl Presence {
    pub fn new(name: &str, driver: &dyn Driver, clock: Arc<dyn HostClock>) -> Self {
        let allowed_silence_s = OVERDUE_S + LATEST_PERIODS * driver.delivery_period_s();
        Self { name: name.to_owned(), clock, allowed_silence_s, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// It has been started, or has delivered samples.
    pub fn heard(&self) {
        let now_ns = self.clock.now_ns();
        let state = &mut *self.state();
        let since_ns = state.heard_ns.replace(now_ns).unwrap_or(now_ns);
        state.watched_s = 0.0;
        if let Some(outage) = state.outage.as_mut().filter(|outage| !outage.is_over()) {
            outage.lasted_s = Some(seconds_between(since_ns, now_ns));
        }
    }

    pub fn failed(&self, cause: &str) {
        self.state().outage = Some(self.outage(cause));
    }

    /// It has been stopped, so its silence is no loss.
    pub fn released(&self) {
        self.state().heard_ns = None;
    }

    /// Why it is lost, if it is.
    pub fn loss(&self) -> Option<String> {
        self.state().outage.clone().filter(|outage| !outage.is_over()).map(|outage| outage.cause)
    }

    fn outage(&self, cause: &str) -> Outage {
        Outage { instrument: self.name.clone(), cause: cause.to_owned(), lasted_s: None }
    }

    /// Its latest outage, `waited` after the last look.
    fn look(&self, waited: Duration) -> Option<Outage> {
        let mut state = self.state();
        if let Some(heard_ns) = state.heard_ns {
            state.watched_s += waited.min(LONGEST_LOOK).as_secs_f64();
            let silent_s = state.watched_s.min(seconds_between(heard_ns, self.clock.now_ns()));
            if silent_s > self.allowed_silence_s
                && state.outage.as_ref().is_none_or(Outage::is_over)
            {
                state.outage = Some(self.outage("it sends no samples"));
            }
        }
        state.outage.clone()
    }
}

/// Tells a job's caller of every outage, until it is dropped.
pub struct Lookout {
    stop: mpsc::Sender<()>,
    thread: Option<JoinHandle<()>>,
}

impl Lookout {
    pub fn start(presences: Vec<Arc<Presence>>, control: &Control) -> Self {
        let (stop, stopped) = mpsc::channel();
        let control = control.clone();
        control.report_outages(Vec::new());
        let thread = thread::spawn(move || {
            let mut goes_on = true;
            while goes_on {
                let began = Instant::now();
                goes_on = stopped.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout);
                let waited = began.elapsed();
                control.report_outages(presences.iter().filter_map(|it| it.look(waited)).collect());
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Lookout {
    fn drop(&mut self) {
        // Either fails only if the caller's own listener has panicked.
        let _ = self.stop.send(());
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::atomic::{AtomicI64, Ordering};

    use super::*;
    use crate::instrument::emulation::Silence;
    use crate::instrument::{Input, Profile, Setup, drive, emulator};
    use crate::signal::to_ns;

    #[derive(Default)]
    struct SetClock(AtomicI64);

    impl HostClock for SetClock {
        fn now_ns(&self) -> i64 {
            self.0.load(Ordering::Relaxed)
        }
    }

    fn started(name: &str, rate_hz: Option<f64>) -> (Presence, Arc<SetClock>) {
        let (profile, clock) = (Profile::find(name, Path::new("")).unwrap(), Arc::default());
        let link = emulator(&profile, Box::new(Silence), Vec::new(), Default::default()).unwrap();
        let setup = Setup { rate_hz, inputs: vec![Input::default()], ..Setup::default() };
        let driver = drive(link, &profile, &setup, Arc::<SetClock>::clone(&clock)).unwrap();
        let presence = Presence::new(name, driver.as_ref(), Arc::<SetClock>::clone(&clock));
        presence.heard();
        (presence, clock)
    }

    fn seconds_until_lost(presence: &Presence, clock: &SetClock) -> f64 {
        while presence.look(LOOK_EVERY).is_none_or(|outage| outage.is_over()) {
            clock.0.fetch_add(to_ns(LOOK_EVERY.as_secs_f64()), Ordering::Relaxed);
        }
        seconds_between(0, clock.now_ns())
    }

    #[test]
    fn silence_shows_within_two_seconds_and_the_first_samples_end_it() {
        // The emulator of a PowerSensor3 has no sensors here.
        for name in Profile::built_in_names().into_iter().filter(|&name| name != "powersensor3") {
            let (presence, clock) = started(name, None);
            let silent_s = seconds_until_lost(&presence, &clock);
            assert!((1.0..1.5).contains(&silent_s), "{name}: {silent_s}");
            presence.heard();
            assert_eq!(presence.look(LOOK_EVERY).unwrap().lasted_s, Some(silent_s));
            assert_eq!(presence.loss(), None);
        }
    }

    #[test]
    fn a_slow_meter_and_a_packet_that_fills_slowly_are_given_their_time() {
        for (name, rate_hz, period_s) in [("yokogawa-wt310", 0.2, 5.0), ("dataq-di-2108", 2.0, 4.0)]
        {
            let (presence, clock) = started(name, Some(rate_hz));
            let late_s = seconds_until_lost(&presence, &clock) - 1.25 * period_s;
            assert!((0.99..1.11).contains(&late_s), "{name}: {late_s}");
        }
    }

    #[test]
    fn our_own_pause_and_an_instrument_that_was_stopped_are_no_loss() {
        let (presence, clock) = started("hioki-3334", None);
        clock.0.store(to_ns(60.0), Ordering::Relaxed);
        assert_eq!(presence.look(Duration::from_secs(60)), None);
        presence.released();
        assert!((0..100).all(|_| presence.look(LOOK_EVERY).is_none()));
    }
}
