// The inverse DCT on vectors that hold one row of several blocks, a block in each 16-byte lane.
// A template cannot choose its instruction set, so jpeg_idct.cpp includes this once for each, with
// Vector, HVD_TARGET and HVD_OP defined.

HVD_TARGET inline Vector weighted_sums(Vector pairs, short first, short second) {
  const Vector both = HVD_OP(unpacklo_epi16)(HVD_OP(set1_epi16)(first), HVD_OP(set1_epi16)(second));
  return HVD_OP(madd_epi16)(pairs, both);
}

template <int kShift, bool kRightHalf>
HVD_TARGET inline void transform_half(const Vector* rows, Vector* to) {
  Vector pairs[4];
  constexpr int kPaired[4][2] = {{0, 4}, {2, 6}, {1, 3}, {5, 7}};
  for (int n = 0; n < 4; ++n) {
    const Vector a = rows[kPaired[n][0]], b = rows[kPaired[n][1]];
    pairs[n] = kRightHalf ? HVD_OP(unpackhi_epi16)(a, b) : HVD_OP(unpacklo_epi16)(a, b);
  }
  const Vector half = HVD_OP(set1_epi32)(1 << (kShift - 1));
  for (int n = 0; n < 4; ++n) {
    const int side = n == 1 || n == 2;
    const Vector level = weighted_sums(pairs[0], kOne, side ? -kOne : kOne);
    const Vector base = HVD_OP(add_epi32)(level, half);
    const Vector wave = weighted_sums(pairs[1], kEven[side][0], kEven[side][1]);
    const Vector even = n < 2 ? HVD_OP(add_epi32)(base, wave) : HVD_OP(sub_epi32)(base, wave);
    const Vector odd = HVD_OP(add_epi32)(weighted_sums(pairs[2], kOdd[n][0], kOdd[n][1]),
                                         weighted_sums(pairs[3], kOdd[n][2], kOdd[n][3]));
    to[n] = HVD_OP(srai_epi32)(HVD_OP(add_epi32)(even, odd), kShift);
    to[7 - n] = HVD_OP(srai_epi32)(HVD_OP(sub_epi32)(even, odd), kShift);
  }
}

template <int kShift>
HVD_TARGET inline void transform_and_transpose(Vector* rows) {
  Vector left[8], right[8], twos[8], fours[8];
  transform_half<kShift, false>(rows, left);
  transform_half<kShift, true>(rows, right);
  for (int y = 0; y < 8; ++y) rows[y] = HVD_OP(packs_epi32)(left[y], right[y]);
  for (int n = 0; n < 4; ++n) {
    twos[n] = HVD_OP(unpacklo_epi16)(rows[2 * n], rows[2 * n + 1]);
    twos[n + 4] = HVD_OP(unpackhi_epi16)(rows[2 * n], rows[2 * n + 1]);
  }
  for (int n = 0; n < 4; ++n) {
    fours[n / 2 * 4 + n % 2] = HVD_OP(unpacklo_epi32)(twos[2 * n], twos[2 * n + 1]);
    fours[n / 2 * 4 + n % 2 + 2] = HVD_OP(unpackhi_epi32)(twos[2 * n], twos[2 * n + 1]);
  }
  for (int n = 0; n < 4; ++n) {
    rows[2 * n] = HVD_OP(unpacklo_epi64)(fours[2 * n], fours[2 * n + 1]);
    rows[2 * n + 1] = HVD_OP(unpackhi_epi64)(fours[2 * n], fours[2 * n + 1]);
  }
}

#undef HVD_TARGET
#undef HVD_OP
