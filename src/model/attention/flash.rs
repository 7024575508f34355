//! Variable-length flash attention, which reads the packed batch as it is.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::Backward;
use crate::model::{DropoutMasks, Inputs};
use crate::torch::ops;

pub(in crate::model) struct Sequences {
    bounds: Tensor,
    longest: i64,
    heads: i64,
}

impl Sequences {
    pub fn new(inputs: &Inputs, heads: usize) -> Result<Self> {
        let longest = inputs.shape.longest as i64;
        Ok(Self { bounds: inputs.tensors()?.bounds.f_to_kind(Kind::Int)?, longest, heads: heads as i64 })
    }

    pub fn forward(
        &self,
        qkv: Tensor,
        window: Option<usize>,
        masks: &DropoutMasks,
    ) -> Result<(Tensor, Backward<'_>)> {
        let Self { bounds, longest, heads } = self;
        let (subtokens, rate) = (qkv.size()[0], masks.rates.attention);
        let window = window.map(|window| window as i64);
        let inputs: [Tensor; 3] =
            qkv.f_view([subtokens, 3, *heads, -1])?.f_unbind(1)?.try_into().expect("three parts");
        let [output, logsumexp, random_state, unused] =
            ops::flash_attention(&inputs, bounds, *longest, rate, window)?;
        let packed = output.f_reshape([subtokens, -1])?;
        let backward = move |grad_output: &Tensor| {
            let ([query, key, value], grad_output) = (&inputs, grad_output.f_view([subtokens, *heads, -1])?);
            let gradients: [Tensor; 3] = Tensor::f_internal_flash_attention_backward(
                &grad_output,
                query,
                key,
                value,
                &output,
                &logsumexp,
                bounds,
                bounds,
                *longest,
                *longest,
                rate,
                false,
                &random_state,
                &unused,
                None,
                window,
                window,
            )?
            .into();
            Ok(Tensor::f_stack(&gradients, 1)?.f_view([subtokens, -1])?)
        };
        Ok((packed, Box::new(backward)))
    }
}
