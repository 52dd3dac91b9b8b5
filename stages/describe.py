"""Write the HTML report of the data, its splits and the anchors."""

from emberwatch.pipeline.stages import describe

if __name__ == "__main__":
    describe.main()
