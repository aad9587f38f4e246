"""Rules, waivers and the verdict."""
