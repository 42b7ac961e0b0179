"""What the tests in a browser share."""

MARKUP = '<img src=x onerror="alert(1)"></q><script>alert(2)</script> & {{ 7 * 7 }}'
ALL_IN_SIGHT = """() => [document.documentElement, ...document.querySelectorAll(".scroll")]
  .every(each => each.scrollWidth <= each.clientWidth)"""
