//! A `medspan run` in the background, which a test can follow, hold still and signal.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crate::RUN;
use crate::common::{MEDSPAN, Scratch, repository, succeeded};

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Job {
    child: Child,
    lines: Receiver<String>,
    log: String,
}

impl Scratch {
    /// Runs e.toml on one group of this many ranks.
    pub fn start(&self, ranks: usize, more: &[&str]) -> Job {
        Job::start(&mut self.launch(ranks, more))
    }

    /// The same, but returns once `hold.c` has caught the job writing `mark`.
    pub fn hold_at(&self, mark: &str, ranks: usize, more: &[&str]) -> Job {
        let preload = format!("LD_PRELOAD={}", self.compiled("cc", "hold.c").display());
        let mut job = Job::start(&mut with_variables(
            &self.launch(ranks, more),
            &[&preload, &format!("HOLD_AT={mark}")],
        ));
        let began = Instant::now();
        while !self.path("held").exists() {
            if job.child.try_wait().unwrap().is_some() || began.elapsed() > PATIENCE {
                panic!("it never wrote {mark}:\n{}", job.kill());
            }
            thread::sleep(Duration::from_millis(10));
        }
        job
    }

    /// A library to preload, from a source file beside the tests.
    pub fn compiled(&self, compiler: &str, source: &str) -> PathBuf {
        let (library, source) =
            (self.path(source).with_extension("so"), repository("tests/cluster").join(source));
        if !library.exists() {
            let mut command = Command::new(compiler);
            succeeded(command.args(["-shared", "-fPIC", "-o"]).args([&library, &source]).output().unwrap());
        }
        library
    }

    pub fn release(&self) {
        fs::remove_file(self.path("held")).unwrap();
    }

    pub fn launch(&self, ranks: usize, more: &[&str]) -> Command {
        let width = ranks.to_string();
        let args = [&RUN[..], &["--ranks-per-run", &width], more].concat();
        if ranks == 1 { self.command(&args) } else { self.mpirun(ranks, &args) }
    }
}

/// `command` with variables that reach medspan but not its launcher, which must not get a preloaded library.
pub fn with_variables(command: &Command, variables: &[&str]) -> Command {
    let words = Vec::from_iter([command.get_program()].into_iter().chain(command.get_args()));
    let (launcher, medspan) = words.split_at(words.iter().position(|word| *word == MEDSPAN).unwrap());
    let mut wrapped = Command::new("env");
    wrapped.args(launcher).arg("env").args(variables).args(medspan);
    wrapped.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    wrapped.current_dir(command.get_current_dir().unwrap());
    wrapped
}

impl Job {
    pub fn start(command: &mut Command) -> Self {
        command.env("MEDSPAN_LOG", "debug").env("OMP_NUM_THREADS", "1");
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let (stderr, (sender, lines)) = (BufReader::new(child.stderr.take().unwrap()), mpsc::channel());
        thread::spawn(move || stderr.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        Self { child, lines, log: String::new() }
    }

    fn next_line(&mut self) -> Option<String> {
        let line = self.lines.recv_timeout(PATIENCE);
        assert_ne!(line, Err(RecvTimeoutError::Timeout), "it hangs after:\n{}", self.log);
        line.ok().inspect(|line| self.log += &format!("{line}\n"))
    }

    /// Reads on to a line that has `part` in it, and says whether there was one.
    pub fn reaches(&mut self, part: &str) -> bool {
        std::iter::from_fn(|| self.next_line()).any(|line| line.contains(part))
    }

    /// The process that was started: medspan itself, or its launcher.
    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The processes that a launcher started, in rank order.
    pub fn ranks(&self) -> Vec<u32> {
        let children = Command::new("pgrep").args(["-P", &self.id().to_string()]).output().unwrap().stdout;
        let mut ranks =
            Vec::from_iter(String::from_utf8(children).unwrap().lines().map(|id| id.parse().unwrap()));
        ranks.sort_by_key(|id| {
            let variables = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
            let mut variables = variables.split(|&byte| byte == 0);
            variables.find(|variable| variable.starts_with(b"PMIX_RANK=")).map(<[u8]>::to_vec)
        });
        ranks
    }

    /// Waits for the end, and returns the exit status and the whole log.
    pub fn end(mut self) -> (Option<i32>, String) {
        while self.next_line().is_some() {}
        (self.child.wait().unwrap().code(), std::mem::take(&mut self.log))
    }

    /// Waits for the end, which must have this status, and returns the log.
    #[track_caller]
    pub fn exits(self, status: i32) -> String {
        let (found, log) = self.end();
        assert_eq!(found, Some(status), "{log}");
        log
    }

    /// Sends SIGKILL to a job without a launcher, and returns its log.
    pub fn kill(mut self) -> String {
        self.child.kill().unwrap();
        self.end().1
    }
}

/// A test that fails leaves nothing running.
impl Drop for Job {
    fn drop(&mut self) {
        if self.child.try_wait().unwrap().is_none() {
            signal("KILL", &[self.ranks(), vec![self.id()]].concat());
            self.child.wait().unwrap();
        }
    }
}

pub fn signal(name: &str, processes: &[u32]) {
    Command::new("kill").args(["-s", name]).args(processes.iter().map(u32::to_string)).output().unwrap();
}
