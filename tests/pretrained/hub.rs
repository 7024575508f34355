//! Downloads, against a stand-in for the hub on this machine and once against the real one.
//!
//! The hub is configured by the environment, so each lookup runs in a copy of this test program.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use medspan::digest::Digest;
use medspan::pretrained::{Family, Module, Parameter, Pretrained};

use crate::common::{Scratch, assert_contains, succeeded};
use crate::{family, fixture, values};

const FIRST: &str = "1111111111111111111111111111111111111111";
const SECOND: &str = "2222222222222222222222222222222222222222";
const FILES: [&str; 4] = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"];
/// Tells a copy of this program which model to look up.
const LOOK_UP: &str = "MEDSPAN_TEST_LOOK_UP";

#[derive(Default)]
struct State {
    /// The method and path of each request.
    requests: Vec<String>,
    /// Moves `main` on as soon as one file has been downloaded.
    moving: bool,
    /// Each befalls one request, the next with this method whose path ends so.
    faults: Vec<(&'static str, &'static str, Fault)>,
    /// Until then, every request is refused as over the rate limit.
    limited_until: Option<Instant>,
    /// Connections that are kept open and never written to again.
    stalled: Vec<TcpStream>,
}

#[derive(Clone, Copy)]
enum Fault {
    /// An error page with this status and these headers.
    Status(u16, &'static str),
    /// Half of the answer, and then silence.
    Stall,
    /// Half of the answer, and then the connection is closed.
    Cut,
}

/// Serves each fixture folder as `tiny/NAME`, with DistilBERT as every repository's second commit.
struct Hub {
    endpoint: String,
    state: Arc<Mutex<State>>,
    home: Scratch,
}

impl Hub {
    fn start() -> Self {
        if let Ok(name) = std::env::var(LOOK_UP) {
            look_up_and_exit(&name);
        }
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        std::thread::spawn(move || listener.incoming().for_each(|stream| answer(stream.unwrap(), &shared)));
        Self { endpoint, state, home: Scratch::new() }
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--exact", "hub::a_model_is_downloaded_once_and_then_needs_no_network", "--nocapture"]);
        command.env_clear().env(LOOK_UP, name).env("HF_ENDPOINT", &self.endpoint);
        command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.env("HOME", self.home.path("")).env("HF_HOME", self.home.path("hf")).stdout(Stdio::piped());
        command
    }

    /// The logs, then the revision and digest or else the error.
    fn look_up(&self, name: &str, environment: &[(&str, &str)]) -> String {
        succeeded(self.command(name).envs(environment.iter().copied()).output().unwrap())
    }

    fn inject(&self, method: &'static str, file: &'static str, fault: Fault) {
        self.state.lock().unwrap().faults.push((method, file, fault));
    }

    /// Leaves what `snapshot_download` does: no record of the files that do not exist.
    fn cache_as_python(&self, files: &[&str]) {
        self.home.write("hf/hub/models--tiny--bert/refs/main", FIRST);
        for file in files {
            let path = format!("hf/hub/models--tiny--bert/snapshots/{FIRST}/{file}");
            self.home.write(&path, fs::read(fixture("bert").join(file)).unwrap());
        }
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    fn take_downloads(&self) -> Vec<String> {
        let requests = self.take_requests();
        let downloads = requests.iter().filter(|request| request.starts_with("GET"));
        downloads.map(|request| request.rsplit('/').next().unwrap().to_owned()).collect()
    }
}

fn look_up_and_exit(name: &str) -> ! {
    tracing_subscriber::fmt().with_ansi(false).init();
    match Pretrained::locate(name, None, Path::new("")) {
        Ok(model) => println!("{} {}", model.revision.as_deref().unwrap(), model.digest().unwrap()),
        Err(error) => println!("error: {error:#}"),
    }
    std::process::exit(0)
}

fn answer(mut stream: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(&stream).lines().map(Result::unwrap);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let [method, path, _] = head[0].split(' ').collect::<Vec<_>>()[..] else { panic!("{head:?}") };
    let ["", owner, name, "resolve", revision, file] = path.split('/').collect::<Vec<_>>()[..] else {
        panic!("{path}")
    };
    let mut state = state.lock().unwrap();
    let moved = state.moving && state.requests.iter().any(|request| request.starts_with("GET"));
    state.requests.push(format!("{method} {path}"));

    let second = [SECOND, "next"].contains(&revision) || revision == "main" && moved;
    let (commit, folder) = if second { (SECOND, "distilbert") } else { (FIRST, name) };
    let folder = fixture(&folder.replace("sharded", "layouts/sharded"));
    let tokenizer =
        file.starts_with("tokenizer").then(|| fs::read(fixture("bert").join(file)).ok()).flatten();
    let has_token = head.iter().any(|line| line.ends_with("Bearer stand-in"));
    let fault = state.faults.iter().position(|&(by, end, _)| by == method && path.ends_with(end));
    let fault = fault.map(|at| state.faults.remove(at).2);
    let is_limited = state.limited_until.is_some_and(|end| Instant::now() < end);
    let (status, headers, body) = match (fault, fs::read(folder.join(file)).ok().or(tokenizer)) {
        (Some(Fault::Status(status, headers)), _) => (status, headers, b"<html>Sorry</html>".to_vec()),
        _ if is_limited => (429, "RateLimit: \"resolvers\";r=0;t=15\r\n", Vec::new()),
        _ if owner == "private" && !has_token => (401, "", Vec::new()),
        _ if !["main", "next", FIRST, SECOND].contains(&revision) => {
            (404, if owner == "mirror" { "" } else { "X-Error-Code: RevisionNotFound\r\n" }, Vec::new())
        }
        (_, Some(body)) => (200, "", body),
        (_, None) => (404, "", Vec::new()),
    };
    let mut head =
        format!("HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n{headers}", body.len());
    if status == 200 || status == 404 && headers.is_empty() && owner != "mirror" {
        head += &format!("X-Repo-Commit: {commit}\r\nETag: \"{}\"\r\n", Digest::of_bytes(&body));
    }
    let body = if method == "GET" { &body[..] } else { &[] };
    let whole = [head.as_bytes(), b"\r\n", body].concat();
    let is_half = matches!(fault, Some(Fault::Stall | Fault::Cut));
    // The client may have given up.
    _ = stream.write_all(&whole[..if is_half { whole.len() / 2 } else { whole.len() }]);
    if let Some(Fault::Stall) = fault {
        state.stalled.push(stream);
    }
}

fn found(commit: &str, name: &str) -> String {
    format!("{commit} {}", family(name).digest().unwrap())
}

#[test]
fn a_model_is_downloaded_once_and_then_needs_no_network() {
    let hub = Hub::start();
    // A mirror's "not found" names no commit.
    for name in ["tiny/bert", "mirror/bert"] {
        let first = hub.look_up(name, &[]);
        assert_contains(&first, &found(FIRST, "bert"));
        assert_eq!(first.matches("downloading").count(), 1);
        assert_eq!(hub.take_downloads(), FILES);

        assert!(!hub.look_up(name, &[]).contains("downloading"));
        assert_contains(
            &hub.look_up(&format!("{name}@{FIRST}"), &[("HF_HUB_OFFLINE", "1")]),
            &found(FIRST, "bert"),
        );
        assert_eq!(hub.take_requests(), [""; 0]);
    }
    assert_eq!(hub.home.read("hf/hub/models--tiny--bert/refs/main"), FIRST);
}

#[test]
fn a_half_downloaded_model_is_completed_and_never_taken_for_whole() {
    let hub = Hub::start();
    hub.inject("HEAD", "tokenizer_config.json", Fault::Status(403, ""));
    assert_contains(
        &hub.look_up("tiny/bert", &[]),
        "error: cannot download tokenizer_config.json of `tiny/bert`",
    );
    hub.take_requests();

    let offline = hub.look_up("tiny/bert", &[("HF_HUB_OFFLINE", "true")]);
    assert_contains(
        &offline,
        "error: HF_HUB_OFFLINE is set, and the cache knows nothing of tokenizer_config.json",
    );
    assert_eq!(hub.take_requests(), [""; 0]);

    assert_contains(&hub.look_up("tiny/bert", &[]), &found(FIRST, "bert"));
    assert_eq!(hub.take_downloads(), ["tokenizer_config.json"]);
}

#[test]
fn what_python_cached_is_enough_without_the_hub() {
    let hub = Hub::start();
    hub.cache_as_python(&FILES);
    // This port is ours, and hangs up on every request.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for setting in [("HF_HUB_OFFLINE", "1"), ("HF_ENDPOINT", &dead)] {
        let said = hub.look_up("tiny/bert", &[setting]);
        assert_contains(&said, &found(FIRST, "bert"));
        assert_eq!(said.matches("taken to be all of it").count(), 1);
    }
    assert_contains(&hub.look_up("tiny/roberta", &[("HF_HUB_OFFLINE", "1")]), "medspan fetch");
    assert_eq!(hub.take_requests(), [""; 0]);
}

#[test]
fn a_download_survives_stalls_cuts_and_error_pages() {
    let timeouts = [("HF_HUB_DOWNLOAD_TIMEOUT", "2"), ("HF_HUB_ETAG_TIMEOUT", "2")];
    let hub = Hub::start();
    for (method, file, fault) in [
        ("HEAD", "config.json", Fault::Stall),
        ("GET", "config.json", Fault::Status(503, "")),
        ("GET", "model.safetensors", Fault::Stall),
        ("GET", "model.safetensors", Fault::Cut),
        ("HEAD", "tokenizer.json", Fault::Status(502, "")),
        ("HEAD", "tokenizer_config.json", Fault::Status(429, "Retry-After: 3\r\n")),
    ] {
        hub.inject(method, file, fault);
    }
    let said = hub.look_up("tiny/bert", &timeouts);
    assert_contains(&said, &found(FIRST, "bert"));
    assert_contains(&said, "trying again in 3 s");
    assert!(hub.state.lock().unwrap().faults.is_empty());
}

#[test]
fn a_rate_limit_is_waited_out_unless_it_is_too_long() {
    let hub = Hub::start();
    hub.inject("HEAD", "", Fault::Status(429, "Retry-After: 3600\r\n"));
    assert_contains(&hub.look_up("tiny/bert", &[]), "error: cannot download config.json");
    hub.state.lock().unwrap().limited_until = Some(Instant::now() + Duration::from_secs(15));
    assert_contains(&hub.look_up("tiny/bert", &[]), &found(FIRST, "bert"));
}

#[test]
fn what_python_cached_is_enough_while_the_hub_fails_unless_it_names_a_missing_file() {
    let hub = Hub::start();
    hub.cache_as_python(&FILES[..3]);
    hub.inject("GET", "tokenizer_config.json", Fault::Cut);
    hub.inject("GET", "tokenizer_config.json", Fault::Cut);
    assert_contains(&hub.look_up("tiny/bert", &[]), &found(FIRST, "bert"));

    let hub = Hub::start();
    hub.cache_as_python(&FILES);
    (0..99).for_each(|_| hub.inject("HEAD", "", Fault::Status(503, "")));
    assert_contains(&hub.look_up("tiny/bert", &[]), &found(FIRST, "bert"));
    assert_eq!(hub.take_requests().len(), 2);
}

#[test]
fn a_cache_that_cannot_be_written_serves_what_it_has() {
    let hub = Hub::start();
    hub.cache_as_python(&FILES);
    // Files in the place of these folders stop root too, as permissions would not.
    for folder in [".locks", "models--tiny--bert/.no_exist", "models--tiny--roberta"] {
        hub.home.write(&format!("hf/hub/{folder}"), "");
    }
    assert_contains(&hub.look_up("tiny/bert", &[]), &found(FIRST, "bert"));
    assert_contains(&hub.look_up("tiny/roberta", &[]), "HF_HUB_CACHE can name another cache");
}

#[test]
fn a_tilde_or_variable_in_a_path_is_expanded() {
    let hub = Hub::start();
    hub.home.write("mine/token", "stand-in\n");
    for (setting, cache) in [
        (("HF_HOME", "~/mine"), "mine/hub"),
        (("HF_HUB_CACHE", "$HOME/other"), "other"),
        (("HF_HUB_CACHE", "~/$UNSET"), "$UNSET"),
    ] {
        assert_contains(
            &hub.look_up("private/bert", &[("HF_HOME", "~/mine"), setting]),
            &found(FIRST, "bert"),
        );
        assert_eq!(hub.home.read(&format!("{cache}/models--private--bert/refs/main")), FIRST);
    }
}

#[test]
fn a_missing_revision_is_named() {
    let hub = Hub::start();
    for (name, revision) in [("tiny/bert", "v9"), ("tiny/bert", &"3".repeat(40)), ("mirror/bert", "v9")] {
        let said = hub.look_up(&format!("{name}@{revision}"), &[]);
        assert_contains(&said, &format!("error: `{name}` has no revision `{revision}`"));
    }
}

#[test]
fn all_files_come_from_one_commit() {
    let hub = Hub::start();
    hub.state.lock().unwrap().moving = true;
    assert_contains(&hub.look_up("tiny/bert", &[]), &found(FIRST, "bert"));
    assert_contains(&hub.look_up("tiny/bert@next", &[]), &found(SECOND, "distilbert"));
}

#[test]
fn ranks_that_start_together_download_each_shard_once() {
    let hub = Hub::start();
    let ranks: Vec<_> = (0..4).map(|_| hub.command("tiny/sharded").spawn().unwrap()).collect();
    let local = Pretrained::locate("layouts/sharded", Some("bert"), &fixture("")).unwrap();
    for rank in ranks {
        assert_contains(&succeeded(rank.wait_with_output().unwrap()), local.digest().unwrap().as_str());
    }
    let downloads = hub.take_downloads();
    assert!(itertools::Itertools::all_unique(&mut downloads.iter()), "{downloads:?}");
}

#[test]
fn a_private_model_needs_a_token_and_the_cache_can_be_moved() {
    let hub = Hub::start();
    assert_contains(&hub.look_up("private/bert", &[]), "needs HF_TOKEN");
    let cache = hub.home.path("elsewhere");
    let environment = [("HF_TOKEN", "stand-in"), ("HF_HUB_CACHE", cache.to_str().unwrap())];
    assert_contains(&hub.look_up("private/bert", &environment), &found(FIRST, "bert"));
    assert!(cache.join(format!("models--private--bert/snapshots/{FIRST}/config.json")).exists());
}

#[test]
fn a_repository_without_weights_says_where_they_are() {
    let hub = Hub::start();
    let message = hub.look_up("nvidia/megatron-bert-uncased-345m", &[]);
    assert_contains(&message, "no weights");
    assert_contains(&message, "megatron_bert_345m/versions/v0.1_uncased/zip");
    let offline = hub.look_up("nvidia/megatron-bert-cased-345m", &[("HF_HUB_OFFLINE", "1")]);
    assert_contains(&offline, "NGC catalogue");
    assert_contains(&hub.look_up("mirror/typo", &[]), "neither a path that exists nor a model on the hub");
}

#[test]
fn what_looks_like_a_path_is_never_downloaded() {
    let hub = Hub::start();
    for path in
        ["./bert", "../bert", "/no/bert", "~/bert", "a/b/c", "bert/", "my bert", "a/b.nemo", "a@../b", ""]
    {
        assert_contains(&hub.look_up(path, &[]), &format!("error: cannot find `{path}`"));
    }
    assert_eq!(hub.take_requests(), [""; 0]);
}

#[test]
fn a_real_model_comes_from_the_real_hub() {
    let model = Pretrained::locate("google/bert_uncased_L-2_H-128_A-2", None, &fixture("")).unwrap();
    let architecture = &model.architecture;
    assert_eq!((architecture.family, architecture.layers, architecture.width), (Family::Bert, 2, 128));
    assert_eq!((model.revision.as_ref().unwrap().len(), &model.tag_names), (40, &None));
    assert!(model.tokenizer_folder.join("vocab.txt").exists());
    let scales = values(&model, Parameter::Weight(Module::EmbeddingNorm)).unwrap();
    assert!(scales.iter().all(|scale| (0.1..5.0).contains(scale)));
}
