//! A linear map from keys to steps, which are the buckets of a locator or the ends in a sketch.

use wide::f32x4;

use crate::engine::Key;

/// Maps keys, in order, to the numbers from `first` to `last`, in steps of equal width.
///
/// Rounding keeps the order, which is all that exact answers need. `Scale<f32x4>` is four side by side.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Scale<T = f32> {
    base: T,
    per_key: T,
    first: T,
    last: T,
}

impl Scale {
    /// A scale that spreads the sorted `keys` over `steps` steps, ignoring outliers.
    pub fn fit(keys: &[Key], first: usize, steps: usize) -> Self {
        let at = |at: usize| keys.get(at).map_or(0.0, |&key| key as f32);
        let (end, eighth) = (keys.len().saturating_sub(1), keys.len() / 8);
        let (low, high) = (at(eighth), at(end - eighth));
        let margin = 2.0 * (high - low);
        let (base, top) = ((low - margin).max(at(0)), (high + margin).min(at(end)));
        // The last step is for what lies above.
        let per_key = (steps - 2) as f32 / (top - base).max(1.0);
        Self { base, per_key, first: first as f32, last: (first + steps - 1) as f32 }
    }

    /// The number below its first step.
    #[inline]
    pub fn below(self) -> usize {
        self.first as usize - 1
    }

    #[inline]
    pub fn step(self, key: f32) -> usize {
        Scale::side_by_side([self; 4]).steps(f32x4::splat(key))[0]
    }
}

impl Scale<f32x4> {
    #[inline(always)]
    pub fn side_by_side(scales: [Scale; 4]) -> Self {
        let each = |field: fn(Scale) -> f32| f32x4::from(scales.map(field));
        Self {
            base: each(|scale| scale.base),
            per_key: each(|scale| scale.per_key),
            first: each(|scale| scale.first),
            last: each(|scale| scale.last),
        }
    }

    #[inline(always)]
    pub fn steps(&self, keys: f32x4) -> [usize; 4] {
        let steps = (keys - self.base) * self.per_key + self.first;
        let steps = steps.fast_max(self.first).fast_min(self.last).fast_trunc_int();
        steps.to_array().map(|step| step as u32 as usize)
    }
}
