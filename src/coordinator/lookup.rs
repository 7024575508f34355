//! Finds the stored plan of exactly the manifest, settings and data that a command was given.

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value as Json;

use super::Inputs;
use crate::diagnostic::Diagnostic;
use crate::manifest::{DICTIONARY, LearningRate, Manifest, Precision, RunSpec};
use crate::store::{Plan, SavedPlan, Store};

/// How many differences a refusal lists.
const MOST_LISTED: usize = 4;

/// The plan, with the manifest's present tables; or else what differs from the nearest one.
///
/// The `inputs` that are here must have the contents that were run. Those that are not are taken to be
/// unchanged, unless that leaves a doubt about which data is meant.
pub fn stored_plan(manifest: &Manifest, inputs: &Inputs, store: &Store) -> Result<Result<Plan, Diagnostic>> {
    let (name, origin) = (&manifest.name, store.origin(manifest)?);
    let mut plans = store.plans(name)?;
    plans.sort_by_key(|saved| saved.origin.as_ref() != Some(&origin));
    let refuse = |problem: String, help: &str| Ok(Err(Diagnostic::new(problem).help(help)));
    let Some(nearest) = plans.first() else {
        let problem = format!("the store {} has no experiment \"{name}\"", store.root().display());
        return refuse(problem, "use `medspan run` first, or name its store with --store");
    };
    let fingerprint = manifest.fingerprint();
    // The fingerprint cannot tell a recipe's `head_dropout` from the manifest's, which 0.1.0 treated alike.
    let same_heads = |saved: &SavedPlan| {
        let heads = manifest.runs.iter().map(|run| run.settings.head_dropout);
        saved.origin.is_none() || heads.eq(saved.plan.runs.iter().map(|run| run.spec.settings.head_dropout))
    };
    let same_runs =
        plans.iter().filter(|saved| saved.plan.manifest == fingerprint && same_heads(saved)).collect_vec();
    let Some(first) = same_runs.first() else {
        let what = if origin.set.is_empty() { "as the manifest now is" } else { "with these --set values" };
        let differences = manifest_differences(manifest, &nearest.plan);
        let help = "`medspan run` trains only what is missing; or give the manifest and --set that were run";
        return refuse(format!("\"{name}\" has not been run {what}: {differences}"), help);
    };

    let (splits, others) = (inputs.splits(), inputs.others(manifest)?);
    let changed = |saved: &SavedPlan| {
        let then = saved.plan.splits();
        let splits = splits
            .iter()
            .filter(|(role, now)| !then.iter().any(|(was, then)| was == role && then.has_contents_of(now)));
        let others =
            others.iter().filter(|(name, now)| saved.plan.inputs.get(*name).is_some_and(|then| then != *now));
        let splits = splits.map(|(role, _)| format!("the {role} data"));
        splits.chain(others.map(|(name, _)| name.clone())).collect_vec()
    };
    let mut fitting = same_runs.iter().filter(|saved| changed(saved).is_empty()).collect_vec();
    if fitting.is_empty() {
        let help = "`medspan run` trains on these files; or restore those that were run, or name their folder with --data-dir";
        return refuse(
            format!("since \"{name}\" was run, {} has changed", changed(first).join(" has changed; ")),
            help,
        );
    }
    if let Err(missing) = manifest.check_files() {
        let has_data_dir =
            |saved: &&&SavedPlan| saved.origin.as_ref().is_some_and(|then| then.data_dir == origin.data_dir);
        if fitting.iter().any(has_data_dir) {
            fitting.retain(has_data_dir);
        } else if origin.data_dir.is_some() {
            return Ok(Err(Diagnostic::of(&missing)));
        }
        if fitting[0].origin.as_ref() != Some(&origin)
            && !fitting.iter().map(|saved| saved.plan.contents()).all_equal()
        {
            let problem = format!(
                "\"{name}\" has been run on several sets of data, and its files are not here to tell which is meant"
            );
            return refuse(
                problem,
                "name their folder with --data-dir; `medspan prune` lists how each was run",
            );
        }
    }
    // A table is only a view, so editing one needs no new run.
    Ok(Ok(Plan { tables: manifest.tables.clone(), ..fitting[0].plan.clone() }))
}

fn manifest_differences(manifest: &Manifest, plan: &Plan) -> String {
    let mut then: std::collections::BTreeMap<_, _> =
        plan.runs.iter().map(|run| (&run.spec.name, &run.spec)).collect();
    let mut found = Vec::new();
    for run in &manifest.runs {
        match then.remove(&run.name) {
            Some(then) => found.extend(changed_settings(run, then)),
            None => found.push(format!("the run \"{}\" is new", run.name)),
        }
    }
    found.extend(then.keys().map(|name| format!("the run \"{name}\" is gone")));
    found.extend(
        (manifest.seed != plan.seed).then(|| format!("`seed` is {}, and was {}", manifest.seed, plan.seed)),
    );
    found.extend(
        (manifest.ensembles != plan.ensembles).then(|| "the ensembles or cascades differ".to_owned()),
    );
    let baselines = plan.baselines.iter().map(|baseline| &baseline.name).filter(|name| *name != DICTIONARY);
    let has_same = baselines.eq(manifest.baselines.iter().map(|baseline| &baseline.name));
    found.extend((!has_same).then(|| "the baselines differ".to_owned()));
    let found = found.into_iter().unique().collect_vec();
    match found.len() {
        0 => "[data], a baseline, or the order of the runs or of their settings differs".to_owned(),
        1..=MOST_LISTED => found.join("; "),
        all => format!("{}; and {} more", found[..MOST_LISTED].join("; "), all - MOST_LISTED),
    }
}

fn changed_settings(now: &RunSpec, then: &RunSpec) -> Vec<String> {
    // A plan has resolved these, and the last two change no result.
    let mut now = now.settings.clone();
    let then = &then.settings;
    if now.precision == Precision::Auto {
        now.precision = then.precision;
    }
    if now.learning_rate == LearningRate::Fitted {
        now.learning_rate = then.learning_rate;
    }
    (now.token_budget, now.save_every_seconds) = (then.token_budget, then.save_every_seconds);
    let shown = |value: &Json| if value.is_null() { "unset".to_owned() } else { value.to_string() };
    let pairs = now.by_key().into_iter().zip(then.by_key()).filter(|(now, then)| now != then);
    pairs
        .map(|((key, now), (_, then))| format!("`{key}` is {}, and was {}", shown(&now), shown(&then)))
        .collect()
}
