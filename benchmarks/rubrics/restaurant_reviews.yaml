name: Review stars
description: The stars that a restaurant review's writer gave.
base: g_eval
criteria: >-
  How many stars did the writer of this restaurant review give? Judge the writer's overall opinion of
  the restaurant, not the quality of the writing.
anchors:
  1: very negative
  2: negative
  3: mixed or neutral
  4: positive
  5: very positive
