//! How far a job is, from what its groups leave in the store.

use medspan::coordinator::Eta;
use medspan::store::{Progress, TrainingState};

use crate::experiment::{Experiment, finds};

#[test]
fn an_estimate_weighs_runs_by_cost_and_counts_only_the_jobs_own_work() {
    let x = Experiment::new("sweep = [{ name = 's', seed = [1, 2, 3, 4] }]");
    let [old, resumed, long, retried] = [0, 1, 2, 3];
    let claim = |run: usize| x.store.claim(&x.plan.runs[run].id).unwrap().unwrap();
    let finish = |run: usize| {
        x.train(&x.plan.runs[run].spec.name, finds(0..1));
        x.predict_test(&x.plan.runs[run].spec.name, finds(0..1));
        claim(run).clear().unwrap();
    };
    let reach = |run, share_done| {
        let progress = Progress { step: 10, steps: 10, share_done, ..Progress::default() };
        claim(run).save_progress(&progress).unwrap();
    };
    finish(old);
    reach(resumed, 0.5);
    let saved = serde_json::to_string(&TrainingState::default()).unwrap();
    std::fs::write(x.store.resume_file(&x.plan.runs[resumed].id), saved).unwrap();
    claim(retried).save_failure("earlier").unwrap();

    let work = [(old, 9.0), (resumed, 2.0), (long, 6.0), (retried, 1.0)].map(|(run, cost)| (run, cost, 1.0));
    let mut eta = Eta::new(&x.store, &x.plan, work);
    let mut look = || {
        let now = eta.estimate();
        (now.runs, now.trained, now.failed, now.share_done, now.seconds_left.is_some())
    };
    assert_eq!(look(), (3, 0, 0, 0.0, false));
    x.train(&x.plan.runs[resumed].spec.name, finds(0..1));
    assert_eq!(look().1, 0, "it has yet to predict the test texts");
    finish(resumed);
    reach(long, 0.5);
    let retry = claim(retried);
    assert_eq!(look(), (3, 1, 0, 0.5, true));
    retry.save_failure("again").unwrap();
    finish(long);
    assert_eq!(look(), (3, 2, 1, 1.0, true));
}
