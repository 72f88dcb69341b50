from thawline.config.base import Settings


class ContentSettings(Settings):
    pass
