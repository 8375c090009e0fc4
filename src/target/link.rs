//! The bench host's end of the link to an agent.

use std::io::{self, Read, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::io::SyncIoBridge;

use super::messages::{
    GREETING_START, Greeting, HEARTBEAT, MAX_LINE_BYTES, PROTOCOL, REVISION, TIMEOUT, to_line,
};
use super::{Report, Request, Step, os};
use crate::signal::{ClockSync, Error, Result};

/// How often a wait is broken off to let the caller look around.
const TICK: Duration = Duration::from_millis(50);

/// A login may ask for a password first.
const GREETING_TIMEOUT: Duration = Duration::from_secs(120);

/// For an agent to end its command and leave.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// For all but a schedule, whose steps have their own limits. An agent that is stuck in the card's
/// driver still sends heartbeats.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);

type Serve = dyn FnOnce(Box<dyn Read + Send>, Box<dyn Write + Send>) -> io::Result<()> + Send;

/// How to start an agent.
pub enum Launcher {
    /// A program and its arguments, such as `ssh node wattbench agent`. No shell is involved here.
    Command(Vec<String>),
    /// The same agent and messages on a thread of this program, with a simulated card.
    Thread(Box<Serve>),
}

impl Launcher {
    /// Whether the agent starts only when Slurm's queue lets it, which may take days.
    pub fn may_queue(&self) -> bool {
        let names_slurm = |word: &str| matches!(word.rsplit('/').next(), Some("srun" | "salloc"));
        matches!(self, Self::Command(words) if words.iter().flat_map(|word| word.split_whitespace()).any(names_slurm))
    }
}

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

pub struct Link {
    pub greeting: Greeting,
    /// For a capture that begins after it was reported.
    pub latest_sync: Option<ClockSync>,
    input: BufReader<Input>,
    /// As much of the next line as has come.
    line: Vec<u8>,
    requests: mpsc::UnboundedSender<Request>,
    /// Killed if the link is dropped.
    child: Option<Child>,
}

fn spawn(launcher: Launcher) -> Result<(Input, Output, Option<Child>)> {
    match launcher {
        Launcher::Thread(serve) => {
            let ((ours_in, theirs_out), (ours_out, theirs_in)) =
                (tokio::io::duplex(1 << 16), tokio::io::duplex(1 << 16));
            let (input, output) = (SyncIoBridge::new(theirs_in), SyncIoBridge::new(theirs_out));
            std::thread::spawn(move || serve(Box::new(input), Box::new(output)));
            Ok((Box::new(ours_in), Box::new(ours_out), None))
        }
        Launcher::Command(words) => {
            let program = words.first().map_or("", String::as_str);
            let cannot = |why: String| {
                Error::target(
                    format!("cannot start `{program}`: {why}"),
                    "check that it is on the PATH, and [target] in the bench file",
                )
            };
            let mut command = Command::new(program);
            command
                .args(words.iter().skip(1))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .kill_on_drop(true);
            let mut child = command.spawn().map_err(|error| cannot(error.to_string()))?;
            let (input, output) = child
                .stdout
                .take()
                .zip(child.stdin.take())
                .ok_or_else(|| cannot("it has no pipes".to_owned()))?;
            Ok((Box::new(input), Box::new(output), Some(child)))
        }
    }
}

/// Sends the requests, and heartbeats between them. Its end closes the agent's input.
async fn send_requests(
    mut output: Output,
    mut requests: mpsc::UnboundedReceiver<Request>,
) -> io::Result<()> {
    while let Some(request) =
        timeout(HEARTBEAT, requests.recv()).await.unwrap_or(Some(Request::Heartbeat {}))
    {
        output.write_all(&to_line(&request)?).await?;
        output.flush().await?;
    }
    Ok(())
}

impl Link {
    /// Starts an agent and waits for its greeting. `on_tick` may end any wait with an error.
    pub async fn open(launcher: Launcher, mut on_tick: impl FnMut() -> Result<()>) -> Result<Self> {
        let deadline = (!launcher.may_queue()).then(|| Instant::now() + GREETING_TIMEOUT);
        let (input, output, child) = spawn(launcher)?;
        let (requests, to_send) = mpsc::unbounded_channel();
        let (input, line) = (BufReader::new(input), Vec::new());
        let mut link =
            Self { greeting: Greeting::default(), latest_sync: None, input, line, requests, child };
        match link.greet(deadline, &mut on_tick).await {
            Ok(()) => {
                // Not before, or a long wait in a queue would fill the pipe with heartbeats.
                tokio::spawn(send_requests(output, to_send));
                Ok(link)
            }
            Err(error) => {
                drop(output);
                link.end(Duration::ZERO).await;
                Err(error)
            }
        }
    }

    async fn greet(
        &mut self,
        deadline: Option<Instant>,
        on_tick: &mut impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let same_version = "install the same version of Wattbench on both machines";
        self.greeting = loop {
            let line = self.next_line(deadline, on_tick).await?;
            // A shell's start-up files may print anything first, even without a line end.
            let text = String::from_utf8_lossy(&line);
            if let Some(start) = text.find(GREETING_START) {
                let unreadable = |error| {
                    Error::target(
                        format!("the agent's greeting cannot be read: {error}"),
                        same_version,
                    )
                };
                break serde_json::from_str(&text[start..]).map_err(unreadable)?;
            }
        };
        let Greeting { wattbench_agent, revision, version, .. } = &self.greeting;
        if *wattbench_agent != PROTOCOL || *revision < REVISION {
            return Err(Error::target(
                format!(
                    "the agent (version {version}) speaks protocol {wattbench_agent}.{revision}, \
                     and this program needs {PROTOCOL}.{REVISION}"
                ),
                same_version,
            ));
        }
        Ok(())
    }

    async fn next_line(
        &mut self,
        deadline: Option<Instant>,
        on_tick: &mut impl FnMut() -> Result<()>,
    ) -> Result<Vec<u8>> {
        loop {
            // The deadline holds for an agent that sends, but never what is waited for.
            if deadline.is_some_and(|deadline| Instant::now() > deadline) {
                return Err(Error::target(
                    "the agent does not answer",
                    "check the network and the target; `wattbench doctor --bench` tries the link",
                ));
            }
            let mut room = (&mut self.input).take((MAX_LINE_BYTES - self.line.len()) as u64);
            let read = timeout(TICK, room.read_until(b'\n', &mut self.line)).await;
            // Ctrl-C reaches the agent too, and is the better explanation of its end.
            on_tick()?;
            match read {
                Ok(Ok(_)) if self.line.ends_with(b"\n") => {
                    return Ok(std::mem::take(&mut self.line));
                }
                Ok(_) if self.line.len() == MAX_LINE_BYTES => {
                    return Err(Error::target(
                        format!("the agent sent a line of over {} MiB", MAX_LINE_BYTES >> 20),
                        "check that [target] in the bench file starts `wattbench agent`",
                    ));
                }
                Ok(_) => return Err(self.ended().await),
                Err(_) => {}
            }
        }
    }

    async fn ended(&mut self) -> Error {
        let status = match &mut self.child {
            Some(child) => timeout(HEARTBEAT, child.wait()).await.ok().and_then(Result::ok),
            None => None,
        };
        let remedy = match status.and_then(|status| status.code()) {
            Some(127) => {
                "install Wattbench on the target, or give its path there as `program` under \
                 [target]"
            }
            Some(255) => "the link failed or dropped: check that `ssh` reaches the target",
            _ => "its messages above say why; if there are none, it was killed or the link dropped",
        };
        let how = status.map(|status| format!(" ({status})")).unwrap_or_default();
        Error::target(format!("the agent ended{how}"), remedy)
    }

    /// Waits until a request is done, and gives the time of that on the target's clock.
    /// `on_report` gets `None` whenever there is a moment to look around.
    pub async fn ask(
        &mut self,
        request: Request,
        mut on_report: impl FnMut(Option<Report>) -> Result<()>,
    ) -> Result<i64> {
        let latest =
            (!matches!(request, Request::Schedule(_))).then(|| Instant::now() + ANSWER_TIMEOUT);
        // If this fails the link is closed, which reading shows.
        let _ = self.requests.send(request);
        loop {
            let deadline = latest.into_iter().fold(Instant::now() + TIMEOUT, Instant::min);
            let line = self.next_line(Some(deadline), &mut || on_report(None)).await?;
            match serde_json::from_slice(&line) {
                Ok(Report::Done { time_ns }) => return Ok(time_ns),
                Ok(Report::Failed { cause, remedy }) => return Err(Error::target(cause, remedy)),
                Ok(report) => {
                    if let Report::ClockSync(sync) = report {
                        self.latest_sync = Some(sync);
                    }
                    on_report(Some(report))?;
                }
                Err(error) => {
                    return Err(Error::target(
                        format!("the agent sent a line that cannot be read: {error}"),
                        "make sure that nothing else prints to its standard output, and that \
                         `srun` starts one task",
                    ));
                }
            }
        }
    }

    pub async fn play(
        &mut self,
        steps: Vec<Step>,
        on_report: impl FnMut(Option<Report>) -> Result<()>,
    ) -> Result<i64> {
        self.ask(Request::Schedule(steps), on_report).await
    }

    /// Closes the agent's input, which stops it, and gives it a moment to leave.
    pub async fn close(self) {
        self.end(GRACE_PERIOD).await;
    }

    async fn end(self, grace_period: Duration) {
        let Self { requests, input, child, .. } = self;
        drop((requests, input));
        let Some(mut child) = child else { return };
        if timeout(grace_period, child.wait()).await.is_err() {
            // Killed outright, `srun` would leave its job in the queue.
            child.id().into_iter().for_each(os::terminate);
            let _ = timeout(GRACE_PERIOD, child.wait()).await;
        }
    }
}
