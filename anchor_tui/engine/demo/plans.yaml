# The demo's plans. show-cents, explain-the-code and write-the-hours are run while the demo is made, and
# so end in review-needed/.
bugs/fix-change.md: |
  # Plan: Give the right change

  - **Priority:** P1
  - **Value:** high
  - **Preferred models:** small, mid

  ## Goal
  Customers get the right change.

  ## Steps
  | # | Task | Touches | Verify by |
  |---|---|---|---|
  | 1 | Fix change_due in teahouse/till.py: it must subtract price from paid. | teahouse/till.py | `python3 -m unittest tests.test_till` |

  ## Done when
  - Paying 500 for a cup at 320 gives 180 back.

bugs/free-tenth-cup.md: |
  # Plan: Make the tenth cup free

  - **Priority:** P2
  - **Value:** medium
  - **Preferred models:** small, mid

  ## Goal
  Regulars get every tenth cup free. Today it is the first.

  ## Steps
  | # | Task | Touches | Verify by |
  |---|---|---|---|
  | 1 | Fix is_free in teahouse/loyalty.py: it must be true when cup is a multiple of 10. | teahouse/loyalty.py | `python3 -m unittest tests.test_loyalty` |

  ## Done when
  - Cups 10 and 20 are free, and cup 1 is not.

features/brew-timer.md: |
  # Plan: Add a brewing timer

  - **Priority:** P2
  - **Value:** high
  - **Preferred models:** mid

  ## Goal
  Nobody stews the sencha again.

  ## Steps
  | # | Task | Touches | Verify by |
  |---|---|---|---|
  | 1 | Add steep_seconds(tea): 60 for sencha, 150 for oolong, 240 for assam. | teahouse/kettle.py | `python3 -m unittest tests.test_kettle` |
  | 2 | Add instructions(tea), which gives text such as "oolong: 2:30 at 90 C". | teahouse/timer.py | `python3 -m unittest tests.test_timer` |

  ## Done when
  - Each tea has a time and a temperature.

features/print-receipts.md: |
  # Plan: Print receipts

  - **Priority:** P2
  - **Value:** medium
  - **Preferred models:** mid
  - **Depends on:** show-cents

  ## Goal
  An order comes with a receipt, priced by teahouse/menu.py and written by teahouse/money.py.

  ## Steps
  | # | Task | Touches | Verify by |
  |---|---|---|---|
  | 1 | Add receipt(teas): a line such as "sencha $3.25" for each tea, then a line with the total. | teahouse/receipt.py | `python3 -m unittest tests.test_receipt` |

  ## Done when
  - A receipt lists each cup and the total.

features/taste-the-oolong.md: |
  # Plan: Taste the new oolong

  - **Priority:** P3
  - **Value:** medium
  - **Assignee:** shopkeeper

  ## Goal
  Decide whether the spring oolong goes on the menu. No model has taste buds.

  ## Steps
  1. Brew three cups at 90 C.
  2. Drink them slowly.

  ## Done when
  - The verdict is written here.

in-progress/paint-the-sign.md: |
  # Plan: Paint the sign

  - **Priority:** P3
  - **Value:** low
  - **Assignee:** shopkeeper

  ## Goal
  The sign says TEAHOUSE again, not TEA OUSE.

  ## Steps
  1. Find the ladder.
  2. Paint the H.

  ## Done when
  - It can be read from across the street.

ambiguous/open-on-sundays.md: |
  # Plan: Open on Sundays

  - **Priority:** P3
  - **Value:** low
  - **Assignee:** shopkeeper

  ## Goal
  Settle the opening hours.

  ## Steps
  1. Ask the regulars.

  ## Done when
  - The hours are on the door.

drafts/iced-tea.md: |
  # Plan: Tour: sell iced tea

  - **Priority:** P3
  - **Value:** medium
  - **Preferred models:** small, mid

  ## Goal
  There is something cold for the summer.

  ## Steps
  | # | Task | Touches | Verify by |
  |---|---|---|---|
  | 1 | Add "iced" to PRICES in teahouse/menu.py, at 375. | teahouse/menu.py | `python3 -c "from teahouse.menu import price; assert price('iced') == 375"` |

  ## Done when
  - Iced tea has a price, and is sold in summer only.

features/summer-board.md: |
  # Plan: Chalk the summer board

  - **Priority:** P3
  - **Value:** low
  - **Preferred models:** small, mid
  - **Depends on:** iced-tea

  ## Goal
  Passers-by learn that there is iced tea.

  ## Steps
  | # | Task | Touches | Verify by |
  |---|---|---|---|
  | 1 | Add special(), which gives "Iced tea, 375 cents" from the menu's price. | teahouse/chalk.py | `python3 -c "from teahouse.chalk import special; assert '375' in special()"` |

  ## Done when
  - The board shows the price that the till charges.

bugs/show-cents.md: |
  # Plan: Show prices with cents

  - **Priority:** P2
  - **Value:** medium
  - **Preferred models:** small, mid

  ## Goal
  Prices read $4.50, not $4.5.

  ## Steps
  | # | Task | Touches | Verify by |
  |---|---|---|---|
  | 1 | Fix show in teahouse/money.py: it must always give two decimals. | teahouse/money.py | `python3 -m unittest tests.test_money` |

  ## Done when
  - Every price has two decimals.

features/explain-the-code.md: |
  # Plan: Explain the code

  - **Priority:** P3
  - **Value:** medium
  - **Preferred models:** small, mid

  ## Goal
  The package says what it is for. Nothing behaves differently, so no test can prove this change.

  ## Steps
  | # | Task | Touches |
  |---|---|---|
  | 1 | Give teahouse/__init__.py a docstring. | teahouse/__init__.py |

  ## Done when
  - `python3 -m unittest tests.test_menu` still passes.

features/write-the-hours.md: |
  # Plan: Write down the hours

  - **Priority:** P3
  - **Value:** low
  - **Preferred models:** small

  ## Goal
  Customers know when we are open. This plan has no command, so only a person can check it.

  ## Steps
  | # | Task | Touches |
  |---|---|---|
  | 1 | Say that we are open from 8 to 6 on weekdays. | HOURS.md |

  ## Done when
  - The hours are right.

completed/write-the-menu.md: |
  # Plan: Write the menu

  - **Priority:** P1
  - **Value:** high
  - **Preferred models:** mid

  ## Goal
  Every tea has a price.

  ## Steps
  | # | Task | Touches | Verify by |
  |---|---|---|---|
  | 1 | Add PRICES and price(tea). | teahouse/menu.py | `python3 -m unittest tests.test_menu` |

  ## Done when
  - Three teas are on the menu.

completed/loyalty-cards.md: |
  # Plan: Hand out loyalty cards

  - **Priority:** P2
  - **Value:** medium
  - **Preferred models:** small
  - **Depends on:** write-the-menu

  ## Goal
  Regulars have a reason to come back.

  ## Steps
  1. Add is_free(cup) in teahouse/loyalty.py.

  ## Done when
  - The cards are by the till.
