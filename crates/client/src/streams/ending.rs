//! How every stream ends, and is read.

/// Makes a type a `Stream` and a `FusedStream` of `Result<$item>`, with an inherent `next`.
///
/// The type has a field `has_ended: bool`, and a method
/// `poll_item(&mut self, &mut Context) -> Poll<Result<Option<$item>>>`, which is not called again
/// once it has given `None` or an error.
macro_rules! impl_stream {
    ($stream:ty, $item:ty) => {
        impl $stream {
            /// The next item. After the last, and after an error, it gives `None` for ever.
            ///
            /// It is safe to cancel: no item is lost.
            pub async fn next(&mut self) -> $crate::Result<Option<$item>> {
                futures_util::TryStreamExt::try_next(self).await
            }
        }

        impl futures_core::Stream for $stream {
            type Item = $crate::Result<$item>;

            fn poll_next(
                mut self: std::pin::Pin<&mut Self>,
                cx: &mut std::task::Context<'_>,
            ) -> std::task::Poll<Option<Self::Item>> {
                if self.has_ended {
                    return std::task::Poll::Ready(None);
                }
                let item = std::task::ready!(self.poll_item(cx));
                self.has_ended = !matches!(item, Ok(Some(_)));
                std::task::Poll::Ready(item.transpose())
            }
        }

        impl futures_core::FusedStream for $stream {
            fn is_terminated(&self) -> bool {
                self.has_ended
            }
        }
    };
}

pub(crate) use impl_stream;
