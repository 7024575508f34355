//! Each check gives its figures, or an error if they are out of bounds.

use anyhow::{Context, Result, ensure};
use tch::{Device, Kind, Tensor};

use super::toy::{self, TAGS, Toy};
use crate::cluster::{Exchange, Group};
use crate::model::{Compute, Layout, Tagger};
use crate::pretrained::{Dropout, Family, Module, Parameter};
use crate::text::Tag;
use crate::torch::{self, host};
use crate::train::{StepOptions, Stepper};

fn alone() -> Result<Exchange> {
    Exchange::new(Group::alone(), Device::Cpu)
}

/// The relative error that rounding alone stays under.
fn tolerance(compute: Compute) -> f32 {
    if compute.kind == Kind::Float { 1e-4 } else { 5e-2 }
}

fn within(what: &str, found: &[f32], expected: &[f32], tolerance: f32) -> Result<f32> {
    let norm = |values: &mut dyn Iterator<Item = f32>| values.map(|value| value * value).sum::<f32>().sqrt();
    let error =
        norm(&mut found.iter().zip(expected).map(|(a, b)| a - b)) / norm(&mut expected.iter().copied());
    ensure!(
        found.len() == expected.len() && error <= tolerance,
        "{what} off by {error:.1e}, which is over {tolerance:.0e}"
    );
    Ok(error)
}

/// The largest relative error of any parameter's part of two flat buffers.
fn compare(what: &str, tagger: &Tagger, [found, expected]: [Tensor; 2], tolerance: f32) -> Result<f32> {
    tagger.architecture.parameters(TAGS).into_iter().try_fold(0.0, |worst: f32, (parameter, _)| {
        let (found, expected) = (tagger.extract(&found, parameter)?, tagger.extract(&expected, parameter)?);
        Ok(worst.max(within(&format!("the {what} of {parameter:?} is"), &found, &expected, tolerance)?))
    })
}

/// The gradients of the first batch. Collective.
fn gradients(stepper: &mut Stepper) -> Result<Tensor> {
    stepper.find_gradients(0, &toy::labelled(&toy::texts(0)))?;
    stepper.gather_gradients()
}

pub fn equals_the_cpu(compute: Compute) -> Result<String> {
    let (exchange, texts) = (alone()?, toy::texts(0));
    let (mut logits, mut worst) = (0.0_f32, 0.0_f32);
    for family in [Family::Bert, Family::MegatronBert] {
        let stepper = |compute| Toy { family, ..Toy::new(compute) }.stepper(1, &exchange);
        let (mut found, mut expected) = (stepper(compute)?, stepper(Compute::new(Device::Cpu, Kind::Float))?);
        let of = |stepper: &Stepper| toy::logits(&stepper.tagger, &toy::labelled(&texts));
        logits = logits.max(within("logits are", &of(&found)?, &of(&expected)?, tolerance(compute))?);
        let both = [gradients(&mut found)?, gradients(&mut expected)?];
        worst = worst.max(compare("gradient", &found.tagger, both, tolerance(compute))?);
    }
    Ok(format!("logits within {logits:.0e}, gradients within {worst:.0e}"))
}

/// With the masks held, the loss must change along the gradient as the gradient says. It does not
/// if the backward pass drops other values than the forward one.
pub fn dropout_gradient(compute: Compute) -> Result<String> {
    let (exchange, texts) = (alone()?, toy::texts(0));
    let dropout = Dropout { attention: 0.6, ..Dropout::uniform(Family::Bert, 0.2) };
    let (distance, tolerance) = if compute.kind == Kind::Float { (0.02, 0.01) } else { (0.1, 0.1) };
    let mut worst = 0.0_f32;
    for family in [Family::Bert, Family::MegatronBert] {
        for parameter in [Module::Qkv(1), Module::Words].map(Parameter::Weight) {
            let mut stepper = Toy { family, dropout, ..Toy::new(compute) }.stepper(1, &exchange)?;
            let range = stepper.tagger.layout.range(parameter)?;
            let gradient = Layout::part(&gradients(&mut stepper)?, range.clone())?;
            let slope = gradient.f_norm()?.f_double_value(&[])?;
            let direction = gradient.f_div_scalar(slope)?;
            let mut loss_after_moving = |distance: f64| {
                let _ = Layout::part(stepper.tagger.master(), range.clone())?
                    .f_add_(&direction.f_mul_scalar(distance)?)?;
                stepper.tagger.refresh()?;
                stepper.find_gradients(0, &toy::labelled(&texts))?;
                anyhow::Ok(stepper.gradients.loss()?.f_double_value(&[])?)
            };
            let measured =
                (loss_after_moving(distance)? - loss_after_moving(-2.0 * distance)?) / (2.0 * distance);
            let what = format!("the slope along {parameter:?} is");
            worst = worst.max(within(&what, &[slope as f32], &[measured as f32], tolerance)?);
        }
    }
    Ok(format!("within {worst:.0e} of finite differences"))
}

pub fn learns(compute: Compute) -> Result<String> {
    const STEPS: usize = 50;
    let exchange = alone()?;
    let dropout = Dropout::uniform(Family::Bert, 0.1);
    let mut stepper = Toy { dropout, ..Toy::new(compute) }.stepper(STEPS, &exchange)?;
    for step in 0..STEPS {
        let _ = stepper.step(step, &toy::labelled(&toy::texts(step)))?;
    }
    let unseen = toy::texts(STEPS);
    let sequences = toy::labelled(&unseen);
    let gold: Vec<Tag> = sequences.iter().flat_map(|sequence| &sequence.labels).flatten().copied().collect();
    let found: Vec<Tag> =
        toy::logits(&stepper.tagger, &sequences)?.chunks(TAGS).map(Tag::likeliest).collect();
    let f1 = crate::score::token_f1(&gold, &found);
    ensure!(f1 >= 0.95, "F1 is {f1:.3} after {STEPS} steps");
    Ok(format!("F1 {f1:.3} after {STEPS} steps"))
}

/// Each batch comes three times: to run eagerly, to be captured, and to be replayed.
pub fn graphs_equal_eager(compute: Compute) -> Result<String> {
    const STEPS: usize = 12;
    let exchange = alone()?;
    let losses = |graphs| -> Result<Vec<f32>> {
        let mut stepper =
            Toy { options: StepOptions { graphs }, ..Toy::new(compute) }.stepper(STEPS, &exchange)?;
        (0..STEPS)
            .map(|step| Ok(host::download(&stepper.step(step, &toy::labelled(&toy::texts(step % 4)))?)?[0]))
            .collect()
    };
    let error = within("losses are", &losses(true)?, &losses(false)?, tolerance(compute))?;

    // A replay must draw the masks of its own step, not those that were captured.
    let dropout = Dropout { attention: 0.5, feed_forward: 0.5, ..Dropout::default() };
    let mut stepper = Toy { options: StepOptions { graphs: true }, dropout, ..Toy::new(compute) }
        .stepper(STEPS, &exchange)?;
    let mut loss_at = |step| {
        stepper.find_gradients(step, &toy::labelled(&toy::texts(0)))?;
        anyhow::Ok(stepper.gradients.loss()?.f_double_value(&[])?)
    };
    let [first, second, third, first_again] = [loss_at(0)?, loss_at(1)?, loss_at(2)?, loss_at(0)?];
    ensure!(second != third && first == first_again, "dropout does not follow the step");
    Ok(format!("losses of {STEPS} steps within {error:.0e}"))
}

/// A step whose gradients overflow must change no weight, and must not count as one of Adam's steps.
pub fn overflow_skips_the_step(compute: Compute) -> Result<String> {
    const TOO_LARGE: f64 = 1e12;
    let (exchange, texts) = (alone()?, toy::texts(0));
    let mut stepper = Toy::new(compute).stepper(1000, &exchange)?;
    let mut scale = stepper.gradients.scale.as_ref().context("there is no loss scale")?.shallow_clone();
    let (usual, before) = (scale.f_double_value(&[0])?, stepper.tagger.master().f_add_scalar(0.0)?);
    let mut largest_move = |step, factor: f64| {
        let _ = scale.f_fill_(factor)?;
        let _ = stepper.step(step, &toy::labelled(&texts))?;
        let moved = stepper.tagger.master().f_sub(&before)?.f_abs()?.f_max()?;
        anyhow::Ok((moved.f_double_value(&[])?, scale.f_double_value(&[0])? / factor))
    };
    let (moved, change) = largest_move(0, TOO_LARGE)?;
    ensure!(moved == 0.0 && (change - 0.5).abs() < 1e-6, "weights moved {moved}, and the scale × {change}");
    // Adam's first step moves weights by the learning rate.
    let (moved, rate) = (largest_move(1, usual)?.0, toy::learning_rates(1000).at(1));
    within("the next step is", &[moved as f32], &[rate as f32], 0.02)?;
    Ok("no weight moves, and the scale halves".to_owned())
}

/// A retry in smaller parts depends on knowing the error by its text.
pub fn out_of_memory_is_recognised(compute: Compute) -> Result<String> {
    let error = Tensor::f_empty([1 << 55], (Kind::Float, compute.device)).err().context("128 PiB fitted")?;
    let error = anyhow::Error::from(error);
    ensure!(torch::is_out_of_memory(&error), "it reads: {error}");
    Ok("recognised".to_owned())
}

/// Each rank updates only its slices, so a slice that goes astray shows in the weights. Collective.
pub fn group_equals_one_rank(compute: Compute, group: &Exchange) -> Result<String> {
    const STEPS: usize = 3;
    let train = |exchange| {
        let mut stepper = Toy::new(compute).stepper(STEPS, exchange)?;
        let (first, before) = (gradients(&mut stepper)?, stepper.tagger.master().f_add_scalar(0.0)?);
        for step in 0..STEPS {
            let _ = stepper.step(step, &toy::labelled(&toy::texts(step)))?;
        }
        stepper.gather_state()?;
        let moment = stepper.optimiser.moments()[0].shallow_clone();
        let moved = host::download(&stepper.tagger.master().f_sub(&before)?)?;
        anyhow::Ok((stepper.tagger, first, moment, moved))
    };
    let one = alone()?;
    let (found, expected) = (train(group)?, train(&one)?);
    group.group.agree((|| {
        let gradients = compare("gradient", &found.0, [found.1, expected.1], tolerance(compute))?;
        // Adam turns a gradient that is only rounding error into a whole step.
        let loose = if compute.kind == Kind::Float { 2e-2 } else { 0.2 };
        compare("first moment", &found.0, [found.2, expected.2], loose)?;
        let updates = within("the updates are", &found.3, &expected.3, loose)?;
        Ok(format!("gradients within {gradients:.0e} of one rank's, {STEPS} updates within {updates:.0e}"))
    })())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kernels;

    #[test]
    fn running_out_of_memory_changes_no_gradient_until_one_text_is_too_much() {
        let (exchange, texts) = (alone().unwrap(), toy::texts(0));
        let compute = Compute { kernels: Kernels::Portable, ..Compute::new(Device::Cpu, Kind::Float) };
        let stepper = || Toy::new(compute).stepper(1, &exchange).unwrap();
        let gradients = |mut stepper: Stepper, bytes| {
            host::with_tensors_up_to(bytes, || stepper.find_gradients(0, &toy::labelled(&texts)))?;
            host::download(stepper.gradients.with_loss())
        };
        let [roomy, tight] = [usize::MAX, 80_000].map(|bytes| gradients(stepper(), bytes).unwrap());
        assert!(roomy != tight, "the second was summed in more parts");
        within("gradients are", &tight, &roomy, 1e-5).unwrap();
        assert!(crate::torch::is_out_of_memory(&gradients(stepper(), 10_000).unwrap_err()));
    }
}
